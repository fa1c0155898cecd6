// The states of a training's incidents, and every transition between them. TrainingWatch decides
// which events have happened, and applies each to all of the training's incidents.
#ifndef HANGDOG_SERVER_COORDINATOR_INCIDENT_STATE_H_
#define HANGDOG_SERVER_COORDINATOR_INCIDENT_STATE_H_

#include <cstdint>

namespace hangdog::coordinator {

// An incident begins in one of the first two. A training has at most one incident in each state,
// and at most one verdict.
enum class IncidentState : uint8_t {
  // Found, and waiting for a second snapshot and for its stacks. Nobody has been told.
  kPending,
  kPendingCorruption,
  // Reported, and the job is left running.
  kWarning,
  // A warning that is set aside. A host's silence must not overwrite the account of a hang, as when
  // a hung job is killed, so the two take turns.
  kSuspended,
  // Calls that differed have completed. That cannot be undone, so this state is final.
  kCorruption,
  // The verdicts. Only the second allows the training to be ended.
  kFatal,
  kProvenDead,
  kRecovered,
  // No longer followed. What has been reported stays in the job's history.
  kClosed,
};

enum class IncidentEvent : uint8_t {
  // The snapshot has no finding, or none that is worth a report.
  kNoFinding,
  kNoCorruption,
  // A pending finding has held on a second snapshot, and its stacks are in.
  kWarningConfirmed,
  kFatalConfirmed,
  kCorruptionConfirmed,
  // The finding is a fault that has been reported for another of the job's trainings.
  kKnownFault,
  // Of the confirmed finding and the warning, one is about a lost host and the other is not.
  kSubjectChanged,
  // The waits that the warning rests on have ended in success.
  kWaitsCleared,
  // The warning is about something that cannot be undone, which the snapshots no longer show.
  kWarningExpired,
  // The snapshot proves that the training cannot go on.
  kProof,
  // The ranks train on, or have met again in a new training, and none has been ordered to end.
  kMovedOn,
};

struct Transition {
  IncidentState from;
  IncidentEvent event;
  IncidentState to;
};

// An event changes no state that is not listed with it.
constexpr IncidentState NextState(IncidentState state, IncidentEvent event) {
  using enum IncidentState;
  using enum IncidentEvent;
  constexpr Transition kTransitions[] = {
      {kPending, kNoFinding, kClosed},
      {kPending, kWarningConfirmed, kWarning},
      {kPending, kFatalConfirmed, kFatal},
      {kPending, kKnownFault, kFatal},

      {kPendingCorruption, kNoCorruption, kClosed},
      {kPendingCorruption, kCorruptionConfirmed, kCorruption},

      // Its successor takes over its number, so a warning that changes or worsens is one incident.
      {kWarning, kWarningConfirmed, kClosed},
      {kWarning, kFatalConfirmed, kClosed},
      {kWarning, kSubjectChanged, kSuspended},
      {kWarning, kWaitsCleared, kClosed},
      {kWarning, kWarningExpired, kClosed},

      {kSuspended, kSubjectChanged, kWarning},
      {kSuspended, kWaitsCleared, kWarning},
      {kSuspended, kFatalConfirmed, kClosed},

      {kFatal, kProof, kProvenDead},
      {kFatal, kMovedOn, kRecovered},
      {kFatal, kFatalConfirmed, kClosed},
      {kFatal, kKnownFault, kClosed},

      // No other finding is reported in this state, since all would follow from the verdict.
      {kProvenDead, kMovedOn, kRecovered},

      {kRecovered, kProof, kProvenDead},
      {kRecovered, kFatalConfirmed, kClosed},
      {kRecovered, kKnownFault, kClosed},
  };
  for (const Transition& transition : kTransitions) {
    if (transition.from == state && transition.event == event) return transition.to;
  }
  return state;
}

constexpr bool IsVerdict(IncidentState state) {
  using enum IncidentState;
  return state == kFatal || state == kProvenDead || state == kRecovered;
}

}  // namespace hangdog::coordinator

#endif  // HANGDOG_SERVER_COORDINATOR_INCIDENT_STATE_H_
