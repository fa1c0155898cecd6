#include "client/agent/events/time_log.h"

#include <algorithm>
#include <vector>

namespace hangdog::agent {
namespace {

// In these, models compile and DDP rebuilds its buckets.
constexpr size_t kWarmUpSteps = 2;
constexpr size_t kLatestLengths = 15;
// A step holds a pause if it takes this many times the usual, and this much longer.
constexpr double kPauseFactorOfStep = 5;
constexpr double kMinPauseSeconds = 1;
// So that each sample is in a few reports.
constexpr double kSecondsBetweenSamples = 0.125;
constexpr size_t kMaxKindsOfWait = 1024;
constexpr int64_t kStepsForShortest = 64;
// On average, a transfer takes at most this many times as long as at best.
constexpr double kTransferSpread = 2;

// ToDoubleSeconds takes several times as long.
double SecondsBetween(absl::Time from, absl::Time to) {
  return static_cast<double>(absl::ToInt64Nanoseconds(to - from)) * 1e-9;
}

}  // namespace

void TimeLog::Apply(const HangdogEvent& event, absl::Time time) {
  if (event.type == HANGDOG_EVENT_STEP) {
    const bool by_optimizer = event.tag == HANGDOG_STEP_OPTIMIZER;
    EndStep(by_optimizer ? v1::Steps::SOURCE_OPTIMIZER : v1::Steps::SOURCE_LOADER, event.number,
            event.thread, time);
    return;
  }
  if (event.type == HANGDOG_EVENT_CALL && Has(event, HANGDOG_FLAG_ON_DEVICE)) {
    totals_.set_on_device(true);
  }
  const Span* span = spans_.Apply(event, time);
  if (span == nullptr) return;
  if (span->kind == v1::Trace::KIND_KERNEL) {
    totals_.set_on_device(true);
    totals_.set_from_kernels(true);
    // Those of different communicators overlap.
    AddBlocked(*span, std::clamp(kernels_until_, span->begin, span->end));
    kernels_until_ = std::max(kernels_until_, span->end);
  } else if (span->kind == v1::Trace::KIND_LOADING && span->thread == thread_) {
    const double seconds = SecondsBetween(span->begin, span->end);
    step_.loading += seconds;
    if (!empty()) loading_seconds_[span->workers] += seconds;
  } else if (span->kind == v1::Trace::KIND_WAIT && (span->thread == thread_ || span->by_ddp)) {
    if (!totals_.from_kernels()) AddBlocked(*span, span->begin);
  }
}

void TimeLog::AddBlocked(const Span& span, absl::Time from) {
  const double seconds = SecondsBetween(from, span.end);
  step_.blocked += seconds;
  if (span.number <= 0) return;
  step_.collectives[span.number % kWaitSlots] += seconds;
  // With a slot for each wait, the ranks' samples say all.
  if (++step_.collective_waits > kWaitSlots || totals_.has_max_transfer_seconds()) {
    step_.shortest_waits += ShortestWait(span, seconds);
  } else {
    step_.shortest_waits += seconds;
  }
}

double TimeLog::ShortestWait(const Span& span, double seconds) {
  if (shortest_.size() == kMaxKindsOfWait) shortest_.clear();
  const Shortest latest = {seconds, totals_.steps()};
  Shortest& shortest =
      shortest_.try_emplace({span.site, span.operation, span.elements}, latest).first->second;
  if (seconds <= shortest.seconds || latest.step - shortest.step > kStepsForShortest)
    shortest = latest;
  return shortest.seconds;
}

void TimeLog::NoteSampledWaits(absl::Duration total) {
  const absl::Duration more = total - std::exchange(sampled_waits_, total);
  if (!totals_.from_kernels()) step_.sampled_wait += std::max(0.0, absl::ToDoubleSeconds(more));
}

void TimeLog::EndStep(v1::Steps::Source source, int64_t number, int32_t thread, absl::Time time) {
  if (source < source_) return;
  if (source > source_) Reset();
  source_ = source;
  thread_ = thread;
  Step step = std::exchange(step_, {});
  const Span* span = spans_.EndStep(number, thread, time);
  if (span == nullptr) return;
  step.number = number;
  step.whole = SecondsBetween(span->begin, span->end);
  if (latest_lengths_.size() >= kWarmUpSteps) AddStep(step);
  latest_lengths_.push_back(step.whole);
  if (latest_lengths_.size() > kLatestLengths) latest_lengths_.pop_front();
}

double TimeLog::WithoutPause(double seconds) const {
  if (seconds < kMinPauseSeconds) return seconds;
  std::vector<double> lengths(latest_lengths_.begin(), latest_lengths_.end());
  const auto median = lengths.begin() + ((std::ssize(lengths) - 1) / 2);
  std::ranges::nth_element(lengths, median);
  const bool pauses = seconds > std::max(kPauseFactorOfStep * *median, *median + kMinPauseSeconds);
  return pauses ? *median : seconds;
}

void TimeLog::AddStep(const Step& step) {
  const double usual = WithoutPause(step.whole);
  const double rest = step.whole - step.loading;
  const double pause = usual < step.whole ? std::max(0.0, rest - usual) : 0;
  const double kept = pause > 0 ? 1 - (pause / rest) : 1;
  totals_.set_steps(totals_.steps() + 1);
  totals_.set_loading_seconds(totals_.loading_seconds() + step.loading);
  totals_.set_work_seconds(totals_.work_seconds() + (kept * step.work()));
  totals_.set_blocked_seconds(totals_.blocked_seconds() + (kept * step.blocked));
  totals_.set_pause_seconds(totals_.pause_seconds() + pause);
  totals_.set_sampled_wait_seconds(totals_.sampled_wait_seconds() + (kept * step.sampled_wait));
  totals_.set_pause_wait_seconds(totals_.pause_wait_seconds() +
                                 ((1 - kept) * std::min(rest, step.blocked + step.sampled_wait)));
  if (usual < step.whole) return;
  totals_.set_max_transfer_seconds(kTransferSpread * step.shortest_waits);
  if (step.collective_waits <= kWaitSlots) totals_.clear_max_transfer_seconds();
  mean_length_ += (step.whole - mean_length_) / static_cast<double>(latest_lengths_.size());
  if (!IsPicked(step.number)) return;
  samples_.push_back(step);
  if (samples_.size() > kMaxStepSamples) samples_.pop_front();
}

// Multiples of the golden ratio spread evenly, whatever repeats every few steps. A rank that picks
// fewer than another picks only from what that one does.
bool TimeLog::IsPicked(int64_t number) const {
  constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  const double fraction =
      static_cast<double>(static_cast<uint64_t>(number) * kGoldenRatio) * 0x1p-64;
  return fraction * kSecondsBetweenSamples <= mean_length_;
}

void TimeLog::Reset() {
  const int32_t generation = totals_.generation() + 1;
  totals_.Clear();
  totals_.set_generation(generation);
  source_ = v1::Steps::SOURCE_UNSPECIFIED;
  spans_.DropOpen();
  latest_lengths_.clear();
  loading_seconds_.clear();
  samples_.clear();
}

v1::StepTimes TimeLog::Summarize() const {
  v1::StepTimes times = totals_;
  const auto costliest = std::ranges::max_element(loading_seconds_, {},
                                                  [](const auto& entry) { return entry.second; });
  if (costliest != loading_seconds_.end()) times.set_loader_workers(costliest->first);
  for (const Step& step : samples_) {
    times.add_numbers(step.number);
    times.add_step_seconds(static_cast<float>(step.whole));
    times.add_step_loading_seconds(static_cast<float>(step.loading));
    times.add_step_work_seconds(static_cast<float>(step.work()));
    for (const double seconds : step.collectives) {
      times.add_step_collective_seconds(static_cast<float>(seconds));
    }
  }
  return times;
}

}  // namespace hangdog::agent
