// What the rest of the agent knows of a process, and a summary depends on.
#ifndef HANGDOG_CLIENT_AGENT_EVENTS_CIRCUMSTANCES_H_
#define HANGDOG_CLIENT_AGENT_EVENTS_CIRCUMSTANCES_H_

#include "absl/time/time.h"

namespace hangdog::agent {

struct Circumstances {
  absl::Time now;
  // Waits count from here at the earliest: before, the process or the agent was not running.
  absl::Time undisturbed_since = absl::InfinitePast();
  // When it last made or ended a call, or reached a new place in its code.
  absl::Time last_moved = absl::InfinitePast();
  // Inferred waits are not being kept up to date.
  bool gil_held = false;
  // The process has died or failed, so whatever it waited for, it no longer does.
  bool over = false;
};

}  // namespace hangdog::agent

#endif  // HANGDOG_CLIENT_AGENT_EVENTS_CIRCUMSTANCES_H_
