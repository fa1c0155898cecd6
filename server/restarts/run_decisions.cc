// Whether a run goes on, restarts or ends. run.cc follows its hosts and gives them their orders.
#include <algorithm>
#include <limits>

#include "proto/util/run.h"
#include "server/diagnosis/abandoned.h"
#include "server/restarts/progress.h"
#include "server/restarts/run.h"
#include "server/restarts/summary.h"
#include "server/wording/run.h"

namespace hangdog::restarts {
namespace {

constexpr int kEventsKept = 16;

bool IsSeenToRun(const Host& host) { return host.present() && host.runs(); }
bool IsSeenInUse(const Host& host) { return host.present() && !host.is_clear(); }
bool IsLostMidway(const Host& host) { return host.lost() && !host.has_exited(); }
bool HasLeft(const Host& host) { return host.record.left(); }

bool HasLiveRank(const JobFacts& job) {
  return std::ranges::any_of(job.trainings, [](const membership::Training& training) {
    return std::ranges::any_of(training.members, [](const membership::Member& member) {
      return member.heard && member.alive();
    });
  });
}

// Since the last step of a training that lacks no rank.
double SecondsSinceWholeStep(const JobFacts& job) {
  double seconds = std::numeric_limits<double>::infinity();
  for (const membership::Training& training : job.trainings) {
    if (!diagnosis::IsWhole(training)) continue;
    const v1::Steps& steps = training.members.front().process->steps();
    if (steps.count() > 0) seconds = std::min(seconds, steps.last_seconds_ago());
  }
  return seconds;
}

}  // namespace

void Run::Proceed(const JobFacts& job) {
  if (run_.max_restarts() == 0) {
    ExplainAttempt(job);
    may_start_ = true;
    ConcludeWithoutRestarts(job);
    return;
  }
  if (!run_.has_restart_at()) {
    DismissUnneededHosts(job);
    NoteResumption();
    ExplainAttempt(job);
  }
  // A command that runs may be finishing its epoch.
  const Host* signalled = hosts_.FindMember([&](const Host& host) {
    return host.state().interrupted() && (has_failed() || !host.runs() || host.record.left());
  });
  if (signalled != nullptr) {
    StopForSignal(*signalled);
  } else if (has_failed()) {
    AwaitRestart(job);
  } else {
    AwaitFinish(job);
  }
}

// An elastic job trains on without a host that has failed or been lost.
void Run::DismissUnneededHosts(const JobFacts& job) {
  const auto is_out = [&](const Host& host) {
    return host.lost() || (host.record.attempt() == restart_count() && host.is_clear() &&
                           host.state().status() != 0);
  };
  if (attempt().replaced_host().empty() && !hosts_.HasMember(is_out)) return;
  const double stepped = now_ - SecondsSinceWholeStep(job) - kTimings.replace_rank.seconds;
  for (Host* host : hosts_.Members()) {
    const double out_since = host->lost() ? now_ - host->silent_seconds : host->record.exited();
    if (!is_out(*host) || out_since >= stepped) continue;
    // One that was only cut off may join the training again.
    host->is_newcomer = host->lost();
    host->record.set_dismissed(!host->lost());
    changed_ = true;
  }
  if (attempt().replaced_host_lost() < stepped) attempt().clear_replaced_host();
}

void Run::ExplainAttempt(const JobFacts& job) {
  v1::RunAttemptRecord& record = attempt();
  // The job has trained on after them.
  if (record.last_step() > last_incident_at_ + kMaxSecondsBeforeExit) {
    record.set_earlier_incidents(last_incident_.value_or(0));
  }
  NoteFailedTraining(job, record);
  std::optional<HostFailure> failure = hosts_.FindFailure(record, now_);
  if (!failure && record.training_failed() && !hosts_.HasMember(IsSeenToRun)) {
    failure = {.time = now_, .status = 0};
  }
  if (failure) {
    failed_at_ = failure->time;
    ExplainFailure(*failure, hosts_.Members().size() > 1, job, now_, record);
  } else if (run_.max_restarts() > 0) {
    record.clear_incident_number();
    record.clear_must_repeat();
    record.mutable_result()->clear_cause();
    record.mutable_result()->clear_incident();
    record.mutable_result()->clear_status();
  }
}

void Run::NoteResumption() {
  const int before = run_.attempts_size() - 2;
  if (before < 0 || attempt().resumed() || !HasResumed(run_.attempts())) return;
  attempt().set_resumed(true);
  AddEvent(run_event::kResumed, wording::ResumedText(restart_count(), LostSeconds(run_, before)),
           restart_count(), run_.attempts(before).incident_number());
}

// The port and the GPUs may still be in use.
bool Run::IsAttemptOver(const JobFacts& job) {
  return !job.verdict_pending && !hosts_.HasMember(IsSeenToRun) &&
         (!hosts_.HasMember(IsSeenInUse) || !HasLiveRank(job));
}

void Run::ConcludeWithoutRestarts(const JobFacts& job) {
  const auto is_waiting = [](const Host& host) { return host.present() && host.is_new(); };
  if (hosts_.HasMember(&Host::present) && (!IsAttemptOver(job) || hosts_.HasMember(is_waiting))) {
    return;
  }
  if (hosts_.HasMember([](const Host& host) { return host.state().interrupted(); })) {
    Conclude(run_state::kInterrupted);
  } else if (has_failed()) {
    Conclude(run_state::kFailed);
  } else if (!hosts_.HasMember(IsLostMidway)) {
    Conclude(run_state::kFinished);
  }
}

void Run::StopForSignal(const Host& signalled) {
  const bool has_other_hosts = hosts_.Members().size() > 1;
  const bool expects_restart = has_other_hosts || restart_count() > 0 || run_.has_restart_at();
  Conclude(run_state::kInterrupted);
  if (!expects_restart) return;
  AddEvent(run_event::kGaveUp, wording::SignalText(has_other_hosts ? signalled.name() : ""),
           restart_count(), 0);
}

void Run::AwaitFinish(const JobFacts& job) {
  may_start_ = true;
  const auto is_unfinished = [&](const Host& host) {
    return host.present() && (!host.is_clear() || host.record.attempt() < restart_count());
  };
  if (job.verdict_pending || now_ < hold_off_until_ || hosts_.HasMember(is_unfinished)) return;
  if (hosts_.HasMember(IsLostMidway)) {
    AwaitLostHosts();
    return;
  }
  Conclude(run_state::kFinished);
  if (restart_count() == 0) return;
  AddEvent(run_event::kFinished, wording::FinishedText(Summarize(run_)), restart_count(), 0);
}

void Run::AwaitRestart(const JobFacts& job) {
  if (hosts_.HasMember(IsSeenInUse)) held_up_seconds_ = now_ - failed_at_;
  if (const Host* host = hosts_.FindMember(IsSeenToRun);
      host != nullptr && held_up_seconds_ >= kSecondsBeforeNotice) {
    notice_ = wording::RunningHostNotice(host->name());
  }
  if (now_ < hold_off_until_ || !IsAttemptOver(job)) return;
  if (!run_.has_restart_at()) Decide();
  if (!is_going()) return;
  if (const Host* host = hosts_.FindMember(HasLeft)) {
    GiveUp(wording::LeftHostReason(host->name()));
  } else if (hosts_.HasMember(&Host::lost)) {
    AwaitLostHosts();
  } else if (now_ >= run_.restart_at() && !held_up_seconds_) {
    BeginAttempt(restart_count() + 1, now_);
    may_start_ = true;
  }
}

void Run::Decide() {
  const v1::RunAttemptRecord& failed = attempt();
  const int without_progress = CountAttemptsWithoutProgress(run_.attempts());
  if (failed.must_repeat()) {
    GiveUp(wording::kMustRepeatReason);
  } else if (without_progress >= kMaxAttemptsWithoutProgress) {
    GiveUp(wording::NoProgressReason(without_progress, failed.result().steps()));
  } else if (restart_count() >= run_.max_restarts()) {
    GiveUp(wording::LimitReason(run_.max_restarts()));
  } else if (!hosts_.HasMember(HasLeft)) {
    const double backoff = Backoff(run_.attempts());
    run_.set_restart_at(now_ + backoff);
    AddEvent(run_event::kRestarting,
             wording::RestartingText(restart_count() + 1, run_.max_restarts(), backoff,
                                     failed.result().cause()),
             restart_count() + 1, failed.incident_number());
  }
}

void Run::AwaitLostHosts() {
  const Host& lost = *hosts_.FindMember(&Host::lost);
  notice_ = wording::LostHostNotice(lost.name(), kWaitForHostSeconds);
  // If none is heard, it may be the coordinator that is cut off.
  if (lost.silent_seconds >= kWaitForHostSeconds && hosts_.HasMember(&Host::present)) {
    GiveUp(wording::LostHostReason(lost.name(), kWaitForHostSeconds));
  }
}

void Run::GiveUp(const std::string& reason) {
  Conclude(run_state::kGaveUp);
  AddEvent(run_event::kGaveUp, wording::GaveUpText(reason, attempt().result().cause()),
           restart_count(), attempt().incident_number());
}

void Run::Conclude(const char* outcome) {
  run_.set_outcome(outcome);
  run_.clear_restart_at();
  may_start_ = false;
  notice_.clear();
  changed_ = true;
}

void Run::AddEvent(const char* name, std::string text, int restart_count, int incident_number) {
  v1::RunEvent event;
  event.set_number(run_.events().empty() ? 1 : run_.events().rbegin()->number() + 1);
  event.set_event(name);
  event.set_text(std::move(text));
  event.set_restart_count(restart_count);
  event.set_incident_number(incident_number);
  if (run_.events_size() >= kEventsKept) run_.mutable_events()->DeleteSubrange(0, 1);
  *run_.add_events() = event;
  new_events_.push_back(std::move(event));
  changed_ = true;
}

}  // namespace hangdog::restarts
