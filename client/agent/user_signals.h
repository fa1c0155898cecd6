// The signals with which the user or a scheduler has asked the job to stop.
#ifndef HANGDOG_CLIENT_AGENT_USER_SIGNALS_H_
#define HANGDOG_CLIENT_AGENT_USER_SIGNALS_H_

#include "absl/time/time.h"

namespace hangdog::agent {

class UserSignals {
 public:
  // It is a second one unless the job went on for long enough after the last to have got over that.
  void Note(absl::Time now, absl::Time went_on_until);

  // Whether one has come so lately that the job cannot yet be said to have got over it.
  bool IsRecent(absl::Time now) const;
  // Whether the coordinator should hear of one, if the oldest live rank was started then. Ranks
  // that began later, as in a notebook, have not been signalled.
  bool Concerns(absl::Time rank_started, absl::Time now) const;
  // Whether a second one has just come, so that stuck ranks are to be ended.
  bool WasJustRepeated(absl::Time now) const;
  // Whether the coordinator may not have heard of the first yet.
  bool ForbidsEnding(absl::Time now) const;
  // Whether a second one has come, and stuck ranks have had their time to be ended.
  bool AsksToReturn(absl::Time now) const;

 private:
  absl::Time last_ = absl::InfinitePast();
  bool repeated_ = false;
};

}  // namespace hangdog::agent

#endif  // HANGDOG_CLIENT_AGENT_USER_SIGNALS_H_
