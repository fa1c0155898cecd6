// This host's side of run.proto: where it stands in the run, and what it has been told to do next.
#ifndef HANGDOG_CLIENT_AGENT_RUN_TRACKER_H_
#define HANGDOG_CLIENT_AGENT_RUN_TRACKER_H_

#include <optional>

#include "absl/time/time.h"
#include "client/agent/announcer.h"

namespace hangdog::agent {

// Not thread-safe.
class RunTracker {
 public:
  // With restarts and other hosts, it first has to ask which attempt to join. Otherwise the first
  // attempt begins now.
  RunTracker(int max_restarts, bool has_other_hosts, Announcer& announcer, absl::Time now);

  void NoteStart(int restart_count, absl::Time now);
  void NoteExit(int status, bool start_failed, absl::Time now);
  // Whether nothing is left of the attempt, once the command has exited.
  void SetReady(bool ready);
  // There is no start after this, even if the job trains on: it may only be finishing its epoch.
  void NoteSignal() { state_.set_interrupted(true); }

  v1::RunState Describe(absl::Time now) const;
  // Shows the user what is new in it.
  void Apply(const v1::RunOrder& order, absl::Time now);
  // Stops waiting for a coordinator that has given no order for too long.
  void CheckSilence(absl::Time now);

  v1::RunPhase phase() const { return state_.phase(); }
  int status() const { return state_.status(); }
  const v1::RunOrder& order() const { return order_; }
  // Whether the host has to stay for an order when it has no command.
  bool AwaitsOrder() const;
  // Whether there can be an attempt after this one.
  bool MayRestart() const;
  // The restart count of the attempt that is to start now.
  std::optional<int> DueAttempt() const;
  // That of an attempt which this host had finished under the agent whose place this one takes.
  std::optional<int> FinishedAttempt() const;

 private:
  Announcer& announcer_;
  v1::RunState state_;
  v1::RunOrder order_;
  absl::Time started_;
  absl::Time exited_;
  absl::Time heard_;
};

}  // namespace hangdog::agent

#endif  // HANGDOG_CLIENT_AGENT_RUN_TRACKER_H_
