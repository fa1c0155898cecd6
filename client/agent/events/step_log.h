// The steps of one process, and its other signs of progress.
#ifndef HANGDOG_CLIENT_AGENT_EVENTS_STEP_LOG_H_
#define HANGDOG_CLIENT_AGENT_EVENTS_STEP_LOG_H_

#include <algorithm>
#include <cstdint>
#include <deque>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/time/time.h"
#include "client/agent/events/probe_file.h"
#include "client/rank/probe/probe.h"
#include "hangdog/v1/job.pb.h"

namespace hangdog::agent {

class StepLog {
 public:
  // A round of collectives begins where a call is made that the present round has had already.
  // Returns the number of the round that this event begins, or 0.
  int64_t Apply(const HangdogEvent& event, absl::Time time);
  // Follows the events of each poll.
  void Update(const StepCounts& counts);
  void NoteProgress(absl::Time time) { progress_ = std::max(progress_, time); }
  // As Note.first_step.
  void NoteStart(const v1::Steps& start) { start_ = start; }

  // Unspecified before the first step.
  v1::Steps::Source source() const { return source_; }
  bool empty() const { return source_ == v1::Steps::SOURCE_UNSPECIFIED; }
  absl::Time progress() const { return progress_; }

  // Requires a step.
  v1::Steps Summarize(absl::Time now) const;

 private:
  void CountRound(const HangdogEvent& call, absl::Time time);
  double PerSecond(absl::Time now) const;

  v1::Steps::Source source_ = v1::Steps::SOURCE_UNSPECIFIED;
  // Of that source: now, and at some polls of the last half minute, the oldest first.
  StepCount steps_;
  std::deque<StepCount> samples_;
  absl::Time progress_ = absl::InfinitePast();
  v1::Steps start_;

  StepCount rounds_;
  size_t calls_in_round_ = 0;
  // The last round of each call, by its site and operation, and its size.
  absl::flat_hash_map<std::pair<uint64_t, int64_t>, int64_t> round_of_;
};

}  // namespace hangdog::agent

#endif  // HANGDOG_CLIENT_AGENT_EVENTS_STEP_LOG_H_
