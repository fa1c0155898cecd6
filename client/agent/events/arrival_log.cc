#include "client/agent/events/arrival_log.h"

#include <algorithm>
#include <utility>

namespace hangdog::agent {
namespace {

constexpr size_t kMaxSamples = 64;
constexpr size_t kFewSamples = 16;
constexpr absl::Duration kWindow = absl::Seconds(60);
// For a job whose steps are so long that the usual window holds only a few.
constexpr absl::Duration kMaxWindow = absl::Minutes(20);
constexpr int kMaxThinning = 32;

// DDP waits in C++, where no wrapper sees it: for what it broadcasts before a forward pass, and for
// the last bucket of a backward pass.
bool DdpWaitsFor(const HangdogEvent& call, const HangdogEvent& next) {
  const uint8_t origin = call.signature.origin;
  if (origin != origin::kDdpBackward) return origin == origin::kDdpForward;
  return next.signature.origin != origin::kDdpBackward || Has(next, HANGDOG_FLAG_OPENS_PASS);
}

float Seconds(absl::Duration duration) {
  return static_cast<float>(absl::ToDoubleSeconds(duration));
}

}  // namespace

void ArrivalLog::NoteCall(const HangdogEvent& call, absl::Time time) {
  const std::optional<Latest> before = std::exchange(latest_, Latest{call, time});
  if (!before || !DdpWaitsFor(before->call, call)) return;
  Add({.number = before->call.number, .time = before->time, .waited = time - before->time});
}

void ArrivalLog::NoteWait(int64_t number, absl::Time began, absl::Time ended) {
  if (!latest_ || latest_->call.number != number) return;
  const Latest latest = *std::exchange(latest_, std::nullopt);
  Arrival arrival{.number = number, .time = latest.time, .waited = ended - began};
  // An async call may have ended long before its wait.
  const bool saw_end = began - latest.time < std::max(arrival.waited, absl::Milliseconds(2));
  if (saw_end && latest.call.signature.peer < 0) arrival.lasted = ended - latest.time;
  Add(arrival);
}

void ArrivalLog::NoteKernel(const HangdogEvent& call, absl::Time began, absl::Time ended) {
  Arrival arrival{.number = call.number, .time = began, .waited = ended - began};
  if (call.signature.peer < 0) arrival.lasted = arrival.waited;
  Add(arrival);
}

// Multiples of the golden ratio spread evenly, whatever the number of calls in a step.
bool ArrivalLog::IsPicked(int64_t number) const {
  constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  return static_cast<uint64_t>(number) * kGoldenRatio <= UINT64_MAX >> thinning_;
}

bool ArrivalLog::IsStale(size_t at, absl::Time now) const {
  const bool is_needed = sample_.size() - at <= kFewSamples && thinning_ == 0;
  return now - sample_[at].time > (is_needed ? kMaxWindow : kWindow);
}

void ArrivalLog::Add(Arrival arrival) {
  arrival.position = count_++;
  while (!sample_.empty() && IsStale(0, arrival.time)) {
    sample_.pop_front();
    if (sample_.size() < kFewSamples && thinning_ > 0) --thinning_;
  }
  if (sample_.empty()) thinning_ = 0;
  const bool in_order = sample_.empty() || sample_.back().number < arrival.number;
  if (!in_order || !IsPicked(arrival.number)) return;
  sample_.push_back(arrival);
  while (sample_.size() > kMaxSamples && thinning_ < kMaxThinning) {
    ++thinning_;
    std::erase_if(sample_, [&](const Arrival& kept) { return !IsPicked(kept.number); });
  }
  if (sample_.size() > kMaxSamples) sample_.pop_front();
}

void ArrivalLog::Summarize(absl::Time now, v1::Group& group) const {
  size_t first = 0;
  while (first < sample_.size() && IsStale(first, now)) ++first;
  if (first == sample_.size()) return;
  v1::Arrivals& arrivals = *group.mutable_arrivals();
  arrivals.set_calls(count_ - sample_[first].position);
  arrivals.set_window_seconds(absl::ToDoubleSeconds(now - sample_[first].time));
  for (size_t at = first; at < sample_.size(); ++at) {
    const Arrival& arrival = sample_[at];
    arrivals.add_numbers(arrival.number);
    arrivals.add_seconds_ago(Seconds(now - arrival.time));
    arrivals.add_waited_seconds(Seconds(arrival.waited));
    arrivals.add_lasted_seconds(arrival.lasted ? Seconds(*arrival.lasted) : -1);
  }
}

}  // namespace hangdog::agent
