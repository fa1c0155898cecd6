#include "client/agent/agent.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "client/agent/process/orders.h"
#include "client/platform/channels.h"
#include "client/platform/job_control.h"
#include "common/base/clocks.h"
#include "common/base/timings.h"
#include "common/text/format.h"

namespace hangdog::agent {
namespace {

// For ranks that a command has only just put in the background to show themselves.
constexpr absl::Duration kGraceForLateRanks = absl::Seconds(1);
constexpr absl::Duration kWaitForStacks = absl::Seconds(1);
constexpr absl::Duration kWaitForLastResponse = absl::Seconds(1);

bool IsReady(const std::future<v1::StackReply>& reply, absl::Duration timeout) {
  return reply.wait_for(absl::ToChronoMilliseconds(timeout)) == std::future_status::ready;
}

std::string RanksRemain(const std::vector<Pid>& pids) {
  return absl::StrCat("ranks remain (pid", pids.size() == 1 ? " " : "s ", absl::StrJoin(pids, ", "),
                      ")");
}

}  // namespace

Agent::Agent(AgentOptions options, System& system, CoordinatorLink& coordinator,
             Announcer& announcer)
    : options_(std::move(options)),
      system_(system),
      announcer_(announcer),
      host_(ValidUtf8(system.HostName())),
      // Containers can share a host's name and a pid, but hardly the instant of their start.
      name_(absl::StrCat(host_, "/", system.CurrentPid(), "/", absl::ToUnixNanos(WallNow()))),
      reporter_(coordinator, std::bind_front(&Announcer::Tell, &announcer)),
      table_(system, {.run_dir = options_.run_dir,
                      .root = options_.root_pid,
                      .has_other_hosts = options_.has_other_hosts,
                      .notice = std::bind_front(&Announcer::Notice, &announcer)}),
      leftovers_(system, table_,
                 {.root = options_.root_pid,
                  .observe_only = options_.watch.observe_only(),
                  .tell = std::bind_front(&Announcer::Tell, &announcer)}),
      run_(options_.max_restarts, options_.has_other_hosts, announcer, system.Now()) {
  if (run_.AwaitsOrder() && run_.phase() == v1::RUN_PHASE_RUNNING) system_.TellParent("start 0");
}

bool Agent::Step() {
  const absl::Time now = system_.Now();
  // hangdog.spawn sees only the signals that raise an exception in it.
  if (system_.TakeStopSignal() && command_ == 0) NoteSignal(now);
  PollAndReport(now);
  if (options_.saves_traces) traces_.KeepExited(table_.processes());
  TakeOverIfFinished(now);
  run_.CheckSilence(now);
  StartIfDue(now);
  if (options_.max_restarts > 0 && !run_.AwaitsOrder() && !std::exchange(said_final_, true)) {
    system_.TellParent("final");
  }
  if (IsOver(now)) {
    Finish(now);
    announcer_.Conclude(saw_rank_ || run_.phase() == v1::RUN_PHASE_NEW ||
                            table_.HasUnwatchedProcess() || signals_.IsRecent(now),
                        platform::ToExitCode(attempt_.command_status) != 0, table_.HasRaised());
    announcer_.Summarize(run_.order());
    if (options_.saves_traces) announcer_.SaveTraces(traces_.TakeAll(table_.processes()));
    system_.TellParent("done");
    return false;
  }
  if (attempt_.finished && command_ != 0) TellOfRemainingRanks(now);
  if (now - said_alive_ >= kTimings.agent_heartbeat_period) {
    system_.TellParent("alive");
    said_alive_ = now;
  }
  return true;
}

absl::Duration Agent::period() const {
  const bool hurries = verdict_pending_ || (run_.phase() == v1::RUN_PHASE_EXITED &&
                                            run_.MayRestart() && !table_.HasLiveRanks());
  return hurries ? kTimings.poll_period_before_verdict : kTimings.poll_period;
}

bool Agent::HandleLine(const std::string& line) {
  const absl::Time now = system_.Now();
  report_due_ = absl::InfinitePast();
  const std::vector<std::string> words = absl::StrSplit(line, ' ');
  const auto number = [&](size_t at) {
    int value = 0;
    return at < words.size() && absl::SimpleAtoi(words[at], &value) ? value : 0;
  };
  if (words[0] == "command") {
    command_ = number(1);
  } else if (words[0] == "interrupted" && (command_ != 0 || system_.TakeStopSignal())) {
    NoteSignal(now);
  } else if (words[0] == "interrupted") {
    // The exception in hangdog.spawn may come of a signal that is known already.
    signals_.Note(now, absl::InfiniteFuture());
    run_.NoteSignal();
  } else if (words[0] == "reaped") {
    const platform::ExitStatus status = {.code = number(2), .signal = number(3)};
    table_.NoteExit(number(1), status, now);
    if (number(1) == command_) attempt_.command_status = status;
  } else if (words[0] == "alone") {
    attempt_.alone = true;
  } else if (words[0] == "finish") {
    const bool start_failed = words.back() == "unstarted";
    saw_rank_ = saw_rank_ || start_failed;
    attempt_.finished = now;
    run_.NoteExit(number(1), start_failed, now);
    announcer_.CommandExited();
    return true;
  }
  return false;
}

bool Agent::AwaitStacks() {
  bool has_any = false;
  absl::Duration waited;
  for (PendingReply& pending : stacks_) {
    if (!std::exchange(pending.is_awaited, false)) continue;
    has_any = true;
    for (; waited < kWaitForStacks; waited += kTimings.poll_period) {
      if (IsReady(pending.reply, kTimings.poll_period)) break;
      // Ranks that are still at work would overflow their rings.
      table_.PollRings(system_.Now());
    }
  }
  return has_any;
}

void Agent::NoteSignal(absl::Time now) {
  report_due_ = absl::InfinitePast();
  run_.NoteSignal();
  signals_.Note(now, attempt_.finished ? absl::InfinitePast() : std::min(now, quiet_since_));
}

bool Agent::IsSteady(absl::Time now) const {
  return now < report_due_ && !verdict_pending_ && stacks_.empty() && memory_is_steady_ &&
         table_.HasOnlyNewCalls();
}

bool Agent::HasAttemptEnded(absl::Time now) const {
  if (!attempt_.finished || table_.HasLiveRanks()) return false;
  if (table_.has_seen_rank() || attempt_.alone) return true;
  if (now - *attempt_.finished >= kGraceForLateRanks) return true;
  // hangdog.spawn does not say "alone". The agent itself is one of its children.
  return command_ == 0 && system_.ListChildren(options_.root_pid).size() <= 1;
}

bool Agent::IsOver(absl::Time now) const {
  if (run_.phase() == v1::RUN_PHASE_NEW) return !run_.AwaitsOrder();
  if (!attempt_.finished) return false;
  // The caller of hangdog.spawn is waiting for its exception.
  if (signals_.IsRecent(now) && !IsNeeded()) return true;
  if (signals_.AsksToReturn(now)) return true;
  return !verdict_pending_ && !run_.AwaitsOrder() && HasAttemptEnded(now);
}

bool Agent::WasCommandStopped(absl::Time now) {
  const auto asks_to_stop = [&](int signal) {
    const std::string name = system_.SignalName(signal);
    return name == "SIGTERM" || name == "SIGINT" || name == "SIGHUP" || name == "SIGQUIT";
  };
  const platform::ExitStatus& status = attempt_.command_status;
  if (status.signal != 0) return asks_to_stop(status.signal);
  if (attempt_.was_ended) return false;
  // A shell returns 128 plus the signal that its child died of.
  bool stopped = status.code > 128 && asks_to_stop(status.code - 128);
  const double since_exit = absl::ToDoubleSeconds(now - attempt_.finished.value_or(now));
  for (const auto& [id, watched] : table_.processes()) {
    if (!table_.IsCurrent(watched)) continue;
    const v1::Process process = watched.Summarize(now);
    const std::string& raised = process.ending().exception().type();
    // torchrun turns these signals into an exception.
    if (raised == "SignalException") {
      stopped = true;
    } else if (!raised.empty() && raised != "KeyboardInterrupt" &&
               !process.has_told_to_end_seconds_ago() &&
               process.ending().seconds_ago() > since_exit) {
      // The signal is a script's answer to this failure.
      return false;
    }
  }
  return stopped;
}

void Agent::CheckReadiness(absl::Time now) {
  if (run_.MayRestart()) leftovers_.Note();
  if (!attempt_.finished) return;
  if (run_.MayRestart() && WasCommandStopped(now)) {
    announcer_.Tell("the command was told to stop by a signal, so it is not restarted");
    run_.NoteSignal();
  }
  // What a command that has succeeded leaves behind matters only if it is to run again after all.
  const bool must_clear = run_.MayRestart() && (run_.status() != 0 || attempt_.was_ended);
  const bool ready = HasAttemptEnded(now) && (!must_clear || leftovers_.Clear(now));
  if (ready && run_.phase() != v1::RUN_PHASE_READY && run_.MayRestart()) leftovers_.ReadStores();
  run_.SetReady(ready);
}

void Agent::TakeOverIfFinished(absl::Time now) {
  const std::optional<int> count = run_.FinishedAttempt();
  if (!count) return;
  announcer_.Tell(
      "the command has finished here already, and runs again only if another host fails");
  run_.NoteStart(*count, now);
  run_.SetReady(true);
  attempt_.finished = now;
  attempt_.alone = saw_rank_ = true;
  system_.TellParent(absl::StrCat("finished ", *count));
}

void Agent::StartIfDue(absl::Time now) {
  const std::optional<int> count = run_.DueAttempt();
  if (!count || !leftovers_.Clear(now)) return;
  leftovers_.BeginAttempt();
  table_.BeginAttempt();
  attempt_ = {};
  run_.NoteStart(*count, system_.Now());
  report_due_ = absl::InfinitePast();
  system_.TellParent(absl::StrCat("start ", *count));
}

void Agent::PollAndReport(absl::Time now) {
  bool sends = false;
  if (IsSteady(now)) {
    table_.PollRings(now);
  } else {
    table_.Poll(now);
    saw_rank_ = saw_rank_ || table_.has_seen_rank();
    CheckReadiness(now);
    sends = reporter_.MaySend(now);
    report_due_ = sends ? now + kTimings.report_period : now;
  }
  if (sends) {
    reporter_.Send(MakeReport(now));
    attempt_.reported_finish = attempt_.finished.has_value();
  }
  const std::optional<v1::WatchResponse> response =
      reporter_.Receive(sends ? kTimings.poll_period : absl::ZeroDuration(), now);
  // A late response may be to a report from before the command's end.
  verdict_pending_ =
      response ? response->verdict_pending() || (attempt_.finished && !attempt_.reported_finish)
               : reporter_.expects_answer();
  if (response) Apply(*response);
}

v1::WatchRequest Agent::MakeReport(absl::Time now) {
  v1::WatchRequest report;
  report.set_job(options_.job);
  report.set_host(host_);
  report.set_agent(name_);
  *report.mutable_options() = options_.watch;
  report.set_sequence(++sequence_);
  report.set_snapshot(snapshot_);
  // The rings hold events from after `now`.
  const absl::Time read = system_.Now();
  table_.Summarize(read, report);
  *report.mutable_run() = run_.Describe(read);
  quiet_since_ = absl::InfiniteFuture();
  absl::Duration oldest;
  for (const v1::Process& process : report.processes()) {
    if (process.has_exit() || (process.memberships().empty() && !process.slot().by_torch()))
      continue;
    oldest = std::max(oldest, absl::Seconds(process.age_seconds()));
    quiet_since_ =
        std::min(quiet_since_, read - absl::Seconds(process.activity().network_idle_seconds()));
  }
  report.set_interrupted(
      signals_.Concerns(attempt_.finished ? absl::InfinitePast() : now - oldest, now));
  report.set_interrupted_again(signals_.WasJustRepeated(now));
  memory_is_steady_ = system_.AddResources(report, read);
  std::erase_if(stacks_, [&](PendingReply& pending) {
    if (!IsReady(pending.reply, absl::ZeroDuration())) return false;
    v1::StackReply& reply = *report.add_stacks() = pending.reply.get();
    for (v1::Trace& trace : pending.traces) *reply.add_traces() = std::move(trace);
    return true;
  });
  return report;
}

void Agent::Apply(const v1::WatchResponse& response) {
  snapshot_ = response.snapshot();
  for (auto& [id, process] : table_.processes()) process.log().SetHistoryRequests(id, response);
  if (!response.history_requests().empty()) report_due_ = absl::InfinitePast();
  for (const v1::StackRequest& request : response.stack_requests()) {
    for (const int64_t id : request.process_ids()) {
      const auto process = table_.processes().find(id);
      if (process == table_.processes().end() || request.stacks_only()) continue;
      process->second.log().IncludeCallStacksUntil(system_.Now() + kTimings.take_stacks_deadline);
    }
    stacks_.push_back(
        {system_.StartStacks(request, ChooseStackTargets(table_.processes(), request,
                                                         options_.native_stacks, system_.Now())),
         traces_.Answer(request, table_.processes()),
         options_.has_other_hosts && !request.contention()});
  }
  for (const auto& [topic, text] : response.speed_notices()) announcer_.NoticeSpeed(topic, text);
  for (const v1::IncidentUpdate& update : response.incidents()) announcer_.Announce(update);
  if (!response.end_process_ids().empty()) End(response);
  if (response.has_run()) run_.Apply(response.run(), system_.Now());
}

void Agent::End(const v1::WatchResponse& response) {
  const absl::Time now = system_.Now();
  // An order that was given before the coordinator heard of a signal is void.
  if (options_.watch.observe_only() || signals_.ForbidsEnding(now)) return;
  const auto& ids = response.end_process_ids();
  // So is one for an earlier attempt.
  if (std::ranges::none_of(ids, [&](int64_t id) { return table_.processes().contains(id); }))
    return;
  if (!signals_.WasJustRepeated(now)) {
    attempt_.was_ended = true;
    system_.TellParent("ended");
  }
  if (!EndProcesses(system_, table_.processes(), {ids.begin(), ids.end()}, options_.root_pid)) {
    announcer_.Notice(
        "the ranks that another service started are left running. To have them ended, put "
        "hangdog run inside the command that it starts.");
  }
}

void Agent::TellOfRemainingRanks(absl::Time now) {
  const std::vector<Pid> pids = table_.LiveRanks();
  if (std::exchange(attempt_.remaining_ranks, pids) != pids) {
    system_.TellParent(absl::StrCat("ranks ", absl::StrJoin(pids, " ")));
  }
  // Ranks that have been sent a signal with their command mostly exit soon after it.
  if (pids.empty() || now - *attempt_.finished < kTimings.usual_exit) return;
  if (std::exchange(attempt_.told_user_of_ranks, true)) return;
  announcer_.Tell(absl::StrCat("the command has exited, but ", RanksRemain(pids),
                               ". hangdog goes on watching until they exit, or until a second "
                               "Ctrl-C or SIGTERM."));
}

void Agent::Finish(absl::Time now) {
  if (const std::vector<Pid> pids = table_.LiveRanks(); command_ != 0 && !pids.empty()) {
    announcer_.Tell(RanksRemain(pids) +
                    ", and are no longer watched. They were not ended, since they may be at work.");
  }
  reporter_.Conclude();
  if (!reporter_.connected()) return;
  if (const auto late = reporter_.Receive(kWaitForLastResponse, now)) Apply(*late);
  if (!reporter_.MaySend(now)) return;
  v1::WatchRequest report = MakeReport(now);
  report.set_last(true);
  reporter_.Send(std::move(report));
  if (const auto response = reporter_.Receive(kWaitForLastResponse, now)) Apply(*response);
}

bool RunAgent(const AgentOptions& options, std::unique_ptr<CoordinatorLink> coordinator,
              Announcer& announcer) {
  const auto guard = platform::JobGuard::Open(options.root_pid);
  platform::ParentChannel parent;
  const auto system =
      System::Real([&](const std::string& line) { parent.WriteLine(line); }, options.ras_address);
  Agent agent(options, *system, *coordinator, announcer);
  while (!parent.closed()) {
    absl::Time next = system->Now();
    if (!agent.Step()) return false;
    if (!agent.AwaitStacks()) next += agent.period();
    while (const auto line =
               parent.ReadLine(std::max(next - system->Now(), absl::ZeroDuration()))) {
      if (agent.HandleLine(*line)) break;
    }
  }
  if ((guard == nullptr || guard->JobOutlivesSupervisor()) && agent.IsNeeded()) {
    announcer.Notice(
        "this job is no longer watched, because hangdog run has gone. The job itself is not "
        "affected.");
  }
  return true;
}

}  // namespace hangdog::agent
