#include "server/restarts/causes.h"

#include <algorithm>
#include <ranges>
#include <vector>

#include "common/text/format.h"
#include "server/diagnosis/analysis/failures.h"
#include "server/status/alert.h"
#include "server/wording/run.h"

namespace hangdog::restarts {
namespace {

// What a shell returns for a program that cannot be run, and for one that is not there.
constexpr int kNotExecutable = 126;
constexpr int kNotFound = 127;

// A port may be free next time, and ranks that disagree may have drawn other data.
bool MustRepeat(const signatures::Signature& signature) {
  using enum signatures::Cause;
  return signature.stage == signatures::Stage::kMistake && signature.cause != kPortInUse &&
         std::string_view(signature.kind) != kind::kMismatch;
}

bool MustRepeat(const v1::Incident& incident) {
  return incident.kind() == kind::kInvalidDevice || incident.kind() == kind::kLaunchFailed;
}

std::vector<diagnosis::Failure> FailuresOf(const membership::Training& training) {
  return diagnosis::ListFailures(training, diagnosis::WaitGraph(training));
}

// The earliest that is no echo of another.
std::optional<diagnosis::Failure> FindFirstFailure(const JobFacts& job, double max_seconds_ago) {
  std::optional<diagnosis::Failure> first;
  for (const membership::Training& training : job.trainings) {
    for (const diagnosis::Failure& failure : FailuresOf(training)) {
      if (failure.victim || failure.seconds_ago > max_seconds_ago) continue;
      if (!first || failure.seconds_ago > first->seconds_ago) first = failure;
    }
  }
  return first;
}

// A summary has one for each attempt, and goes to every host.
v1::Incident Abridged(const v1::Incident& whole) {
  const v1::Incident alert = status::ForAlert(whole);
  v1::Incident incident = NewIncident(alert.kind(), alert.severity(), alert.summary());
  incident.set_time(alert.time());
  *incident.mutable_culprit_ranks() = alert.culprit_ranks();
  if (!alert.locations().empty()) *incident.add_locations() = alert.locations(0);
  return incident;
}

// The number of the attempt's latest incident that is fatal and has not recovered; 0 if none.
int FindFatalIncident(const JobFacts& job, const v1::RunAttemptRecord& attempt) {
  for (const auto& [number, incident] : std::views::reverse(job.incidents)) {
    if (number <= attempt.earlier_incidents()) break;
    if (incident->severity() == severity::kFatal && !incident->recovered()) return number;
  }
  return 0;
}

// Ranks that have met come before a launch that has not, and that before a single process.
const membership::Training* FindLastTraining(const JobFacts& job) {
  const auto weight = [](const membership::Training& training) {
    if (!training.solo) return training.members.empty() ? 2 : 3;
    return training.missing_processes.front().process->has_steps() ? 1 : 0;
  };
  const membership::Training* last = nullptr;
  for (const membership::Training& training : job.trainings) {
    if (weight(training) >= (last == nullptr ? 1 : weight(*last))) last = &training;
  }
  return last;
}

// torch's launchers raise when a rank fails. A program that catches that, as a sweep may, decides
// for itself whether it has failed.
bool IsLeftToLauncher(const membership::Training& training) {
  const auto is_by_torch = [](const membership::Member* member) {
    return member->process->slot().by_torch();
  };
  const auto has_failed = [](const membership::Member& launcher) {
    const v1::Process& process = *launcher.process;
    return process.ending().has_exception() || process.ending().exit_code() != 0 ||
           !process.exit().signal().empty() || (process.has_exit() && !process.has_ending());
  };
  return !training.launchers.empty() && std::ranges::all_of(training.Everyone(), is_by_torch) &&
         std::ranges::none_of(training.launchers, has_failed);
}

}  // namespace

void NoteFailedTraining(const JobFacts& job, v1::RunAttemptRecord& attempt) {
  if (FindFatalIncident(job, attempt) == 0) {
    attempt.set_training_failed(false);
  } else if (const membership::Training* last = FindLastTraining(job)) {
    const auto was_ended = [](const membership::Member* member) {
      return diagnosis::WasToldToEnd(*member->process);
    };
    const bool has_lost_rank =
        !FailuresOf(*last).empty() || std::ranges::any_of(last->Everyone(), was_ended);
    attempt.set_training_failed(has_lost_rank && !IsLeftToLauncher(*last));
  }
}

void ExplainFailure(const HostFailure& failure, bool has_other_hosts, const JobFacts& job,
                    double now, v1::RunAttemptRecord& attempt) {
  v1::RunAttempt& result = *attempt.mutable_result();
  if (failure.status) result.set_status(*failure.status);
  if (const int number = FindFatalIncident(job, attempt); number != 0) {
    const v1::Incident& incident = *job.incidents.at(number);
    attempt.set_incident_number(number);
    *result.mutable_incident() = Abridged(incident);
    result.set_cause(result.incident().summary());
    if (MustRepeat(incident)) attempt.set_must_repeat(true);
  }

  const auto first = FindFirstFailure(job, now - failure.time + kMaxSecondsBeforeExit);
  const bool never_started =
      failure.start_failed || (!first && !attempt.has_first_step() &&
                               (failure.status == kNotExecutable || failure.status == kNotFound));
  if (never_started || (first && first->signature != nullptr && MustRepeat(*first->signature))) {
    attempt.set_must_repeat(true);
  }
  if (failure.lost && !first) {
    // The other hosts' ranks have only lost their connections.
    result.set_cause(wording::LostHostCause(failure.host));
  } else if (first && !result.has_incident()) {
    result.set_cause(wording::ProcessCause(*first, has_other_hosts));
  } else if (result.cause().empty()) {
    result.set_cause(wording::CommandCause(failure.status.value_or(0), never_started,
                                           has_other_hosts ? failure.host : ""));
  }
}

}  // namespace hangdog::restarts
