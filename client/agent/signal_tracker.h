// The signals with which the user or a scheduler has asked the job to stop. Only this class tells a
// first from a second. The supervisor just says that one has come, and the coordinator learns the
// rest from WatchRequest.interrupted and interrupted_again.
#ifndef HANGDOG_CLIENT_AGENT_SIGNAL_TRACKER_H_
#define HANGDOG_CLIENT_AGENT_SIGNAL_TRACKER_H_

#include "common/base/timings.h"

namespace hangdog::agent {

class SignalTracker {
 public:
  // It is a second one unless the job went on working until the last had expired.
  void Note(absl::Time now, absl::Time worked_until) {
    // `timeout`, and a terminal that closes, send one signal twice.
    if (now - last_ < absl::Milliseconds(300)) return;
    repeated_ = last_ != absl::InfinitePast() && IsRecent(worked_until);
    last_ = now;
  }

  // Whether one has come so lately that the job may still be acting on it.
  bool IsRecent(absl::Time now) const { return now - last_ < kTimings.signal_expiry; }
  // Whether the coordinator should hear of one, if the oldest live rank was started then. Ranks
  // that began later, as in a notebook, have not been signalled.
  bool Concerns(absl::Time rank_started, absl::Time now) const {
    return IsInFlight(now) || (IsRecent(now) && rank_started <= last_);
  }
  // Whether a second one has just come, so that stuck ranks are to be ended.
  bool WasJustRepeated(absl::Time now) const { return repeated_ && IsInFlight(now); }
  // Whether the coordinator may not have heard of the first yet.
  bool ForbidsEnding(absl::Time now) const { return !repeated_ && IsInFlight(now); }
  // Whether a second one has come, and stuck ranks have had their time to be ended.
  bool AsksToReturn(absl::Time now) const { return repeated_ && !IsInFlight(now) && IsRecent(now); }

 private:
  bool IsInFlight(absl::Time now) const { return now - last_ < kTimings.max_round_trip; }

  absl::Time last_ = absl::InfinitePast();
  bool repeated_ = false;
};

}  // namespace hangdog::agent

#endif  // HANGDOG_CLIENT_AGENT_SIGNAL_TRACKER_H_
