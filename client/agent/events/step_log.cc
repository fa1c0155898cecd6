#include "client/agent/events/step_log.h"

#include <utility>

#include "client/agent/events/call_record.h"

namespace hangdog::agent {
namespace {

constexpr size_t kMaxCallsInRound = 4096;
constexpr absl::Duration kRateWindow = absl::Seconds(30);
constexpr absl::Duration kRateSamplePeriod = absl::Seconds(1);

}  // namespace

int64_t StepLog::Apply(const HangdogEvent& event, absl::Time time) {
  const int64_t rounds = rounds_.count;
  switch (event.type) {
    case HANGDOG_EVENT_CALL:
      if (source_ <= v1::Steps::SOURCE_COLLECTIVES) CountRound(event, time);
      [[fallthrough]];
    case HANGDOG_EVENT_CALL_END:
    case HANGDOG_EVENT_QUEUED:
    case HANGDOG_EVENT_COMPLETED:
      NoteProgress(time);
      break;
    default:
      break;
  }
  return rounds_.count == rounds ? 0 : rounds_.count;
}

void StepLog::CountRound(const HangdogEvent& call, absl::Time time) {
  const CallSignature& signature = call.signature;
  // DDP's buckets are often of one size.
  const bool is_bucket = signature.origin == origin::kDdpSetup ||
                         (signature.origin == origin::kDdpBackward &&
                          !Has(call, HANGDOG_FLAG_OPENS_PASS) && !Has(call, HANGDOG_FLAG_INFERRED));
  if (is_bucket) return;
  if (round_of_.size() == 2 * kMaxCallsInRound) {
    absl::erase_if(round_of_, [&](const auto& entry) { return entry.second != rounds_.count; });
  }
  int64_t& round =
      round_of_[{(uint64_t{call.site} << 8) | signature.operation, signature.elements}];
  if (round == rounds_.count || calls_in_round_ == kMaxCallsInRound) {
    calls_in_round_ = 0;
    if (rounds_.count++ == 0) rounds_.first = rounds_.last = time;
    rounds_.longest_gap = std::max(rounds_.longest_gap, time - std::exchange(rounds_.last, time));
  }
  round = rounds_.count;
  ++calls_in_round_;
}

void StepLog::Update(const StepCounts& counts) {
  if (counts.progress) NoteProgress(*counts.progress);
  const auto [source, steps] =
      counts.optimizer.count > 0 ? std::pair(v1::Steps::SOURCE_OPTIMIZER, counts.optimizer)
      : counts.loader.count > 0  ? std::pair(v1::Steps::SOURCE_LOADER, counts.loader)
                                 : std::pair(v1::Steps::SOURCE_COLLECTIVES, rounds_);
  if (steps.count <= 0) return;
  if (std::exchange(source_, source) != source) samples_ = {{.count = 1, .last = steps.first}};
  steps_ = steps;
  if (steps.last - samples_.back().last >= kRateSamplePeriod) samples_.push_back(steps);
  while (samples_.size() > 1 && steps.last - samples_[1].last >= kRateWindow) samples_.pop_front();
}

double StepLog::PerSecond(absl::Time now) const {
  const StepCount& base = samples_.front();
  const auto steps = static_cast<double>(steps_.count - base.count);
  const double seconds = absl::ToDoubleSeconds(steps_.last - base.last);
  if (steps <= 0 || seconds <= 0) return 0;
  // It falls once the next step is late.
  return steps / std::max(seconds, absl::ToDoubleSeconds(now - base.last) - (seconds / steps));
}

v1::Steps StepLog::Summarize(absl::Time now) const {
  const auto seconds_since = [&](absl::Time time) {
    return std::max(0.0, absl::ToDoubleSeconds(now - time));
  };
  v1::Steps steps = start_;
  steps.set_source(source_);
  steps.set_count(steps_.count);
  steps.set_first_seconds_ago(seconds_since(steps_.first));
  steps.set_last_seconds_ago(seconds_since(steps_.last));
  steps.set_longest_gap_seconds(absl::ToDoubleSeconds(steps_.longest_gap));
  steps.set_per_second(PerSecond(now));
  steps.set_stalled_seconds(seconds_since(progress_));
  steps.set_stall_id(absl::ToUnixMicros(progress_));
  return steps;
}

}  // namespace hangdog::agent
