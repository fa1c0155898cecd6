#include "client/agent/agent.h"

#include <algorithm>
#include <chrono>
#include <future>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "client/agent/evidence/gpu_evidence.h"
#include "client/agent/evidence/stack_collector.h"
#include "client/agent/process/process_table.h"
#include "client/agent/process/resource_meter.h"
#include "client/agent/reporter.h"
#include "client/agent/user_signals.h"
#include "client/platform/channels.h"
#include "client/platform/job_control.h"
#include "client/platform/network.h"
#include "client/platform/system.h"
#include "client/platform/timeout.h"
#include "common/base/clocks.h"
#include "common/text/words.h"

namespace hangdog::agent {
namespace {

using platform::MonotonicNow;

constexpr absl::Duration kTick = absl::Milliseconds(200);
constexpr absl::Duration kTickBeforeVerdict = absl::Milliseconds(100);
// With the next look, a second. Reports are most of what the agent and the coordinator cost.
constexpr absl::Duration kBetweenCalmReports = absl::Milliseconds(900);
constexpr absl::Duration kAlivePeriod = absl::Seconds(1);
// Ranks that have been sent a signal with their command mostly exit this soon after it.
constexpr absl::Duration kUsualExit = absl::Seconds(1);
// For ranks that a command has only just put in the background to show themselves.
constexpr absl::Duration kGraceForLateRanks = absl::Seconds(1);

constexpr absl::Duration kPatienceForAnswer = absl::Milliseconds(200);
constexpr absl::Duration kPatienceForStacks = absl::Seconds(1);
constexpr absl::Duration kPatienceForFarewell = absl::Seconds(1);

// Containers can share a host's name and a pid, but hardly the instant of their start.
std::string NameAgent(const std::string& host) {
  return absl::StrCat(host, "/", platform::CurrentPid(), "/", absl::ToUnixNanos(WallNow()));
}

class Agent {
 public:
  Agent(const AgentOptions& options, std::shared_ptr<CoordinatorLink> coordinator,
        Announcer& announcer)
      : options_(options),
        announcer_(announcer),
        reporter_(std::move(coordinator),
                  [this](const std::string& text) { announcer_.Tell(text); }),
        table_(options.run_dir, options.root_pid) {
    if (options.has_other_hosts) table_.ExpectOtherHosts();
  }

  // Returns whether its parent has gone without waiting for it.
  bool Run() {
    const auto guard = platform::JobGuard::Open(options_.root_pid);
    while (!parent_.closed()) {
      const absl::Time now = MonotonicNow();
      // hangdog.spawn sees only the signals that raise an exception in it.
      if (platform::TakeStopSignal() && command_ == 0) NoteSignal(now);
      Look(now);
      if (IsOver(now)) {
        TakeLeave(now);
        announcer_.Conclude(
            table_.has_seen_rank() || table_.HasBlindSpots() || signals_.IsRecent(now),
            command_failed_);
        parent_.WriteLine("done");
        return false;
      }
      if (finished_ && command_ != 0) TellOfRemainingRanks(now);
      if (now - said_alive_ >= kAlivePeriod) {
        parent_.WriteLine("alive");
        said_alive_ = now;
      }
      Listen(AwaitStacks() ? now : now + (verdict_pending_ ? kTickBeforeVerdict : kTick));
    }
    const bool job_goes_on = guard == nullptr || guard->JobOutlivesSupervisor();
    if (job_goes_on && command_ != 0 && table_.HasLiveRanks()) {
      announcer_.Notice(
          "this job is no longer watched, because hangdog run has gone. The job itself is not "
          "affected.");
    }
    return true;
  }

 private:
  void NoteSignal(absl::Time now) {
    calm_until_ = absl::InfinitePast();
    signals_.Note(now, finished_ ? absl::InfinitePast() : std::min(now, quiet_since_));
  }

  bool IsOver(absl::Time now) const {
    if (!finished_) return false;
    // The caller of hangdog.spawn is waiting for its exception.
    if (signals_.IsRecent(now) && (command_ == 0 || !table_.HasLiveRanks())) return true;
    if (signals_.AsksToReturn(now)) return true;
    if (verdict_pending_ || table_.HasLiveRanks()) return false;
    if (table_.has_seen_rank() || alone_ || now - *finished_ >= kGraceForLateRanks) return true;
    // hangdog.spawn does not say "alone". The agent itself is one of its descendants.
    return command_ == 0 && platform::ListDescendants(options_.root_pid).size() <= 1;
  }

  void TellOfRemainingRanks(absl::Time now) {
    parent_.WriteLine(absl::StrCat("ranks ", absl::StrJoin(live_ranks_, " ")));
    if (live_ranks_.empty() || now - *finished_ < kUsualExit ||
        std::exchange(told_of_ranks_, true)) {
      return;
    }
    announcer_.Tell(absl::StrCat("the command has exited, but ", LiveRanksText(),
                                 ". hangdog goes on watching until they exit, or until a second "
                                 "Ctrl-C or SIGTERM."));
  }

  std::string LiveRanksText() const {
    return absl::StrCat("ranks remain (pid", live_ranks_.size() == 1 ? " " : "s ",
                        absl::StrJoin(live_ranks_, ", "), ")");
  }

  // In a large job, a report that just misses the stacks wastes a whole round of the coordinator's.
  // Returns whether some had just been asked for, so that the next report is due.
  bool AwaitStacks() {
    if (!std::exchange(has_new_stack_request_, false) || !options_.has_other_hosts) return false;
    for (absl::Duration waited; waited < kPatienceForStacks; waited += kTick) {
      if (stacks_.back().wait_for(absl::ToChronoMilliseconds(kTick)) == std::future_status::ready)
        break;
      // Ranks that are still at work would overflow their rings.
      for (const std::string& notice : table_.Skim(MonotonicNow())) announcer_.Notice(notice);
    }
    return true;
  }

  void Listen(absl::Time until) {
    while (const auto line =
               parent_.ReadLine(std::max(until - MonotonicNow(), absl::ZeroDuration()))) {
      calm_until_ = absl::InfinitePast();
      const std::vector<std::string> words = absl::StrSplit(*line, ' ');
      const auto number = [&](size_t at) {
        int value = 0;
        return at < words.size() && absl::SimpleAtoi(words[at], &value) ? value : 0;
      };
      if (words[0] == "command") {
        command_ = number(1);
      } else if (words[0] == "interrupted") {
        if (command_ != 0 || platform::TakeStopSignal()) {
          NoteSignal(MonotonicNow());
        } else {
          // The exception in hangdog.spawn may come of a signal that is known already.
          signals_.Note(MonotonicNow(), absl::InfiniteFuture());
        }
      } else if (words[0] == "reaped") {
        table_.NoteExit(number(1), {.code = number(2), .signal = number(3)}, MonotonicNow());
        if (number(1) == command_) command_failed_ = number(2) != 0 || number(3) != 0;
      } else if (words[0] == "alone") {
        alone_ = true;
      } else if (words[0] == "finish") {
        finished_ = MonotonicNow();
        announcer_.CommandExited();
        return;
      }
    }
  }

  v1::WatchRequest Gather(absl::Time now) {
    v1::WatchRequest report;
    report.set_job(options_.job);
    report.set_host(host_);
    report.set_agent(name_);
    *report.mutable_options() = options_.watch;
    report.set_sequence(++sequence_);
    report.set_look(look_);
    // The rings hold events from after `now`.
    const absl::Time read = MonotonicNow();
    live_ranks_.clear();
    quiet_since_ = absl::InfiniteFuture();
    absl::Duration oldest;
    for (v1::Process& process : table_.Summarize(read)) {
      if (!process.has_exit() && (!process.memberships().empty() || process.slot().by_torch())) {
        live_ranks_.push_back(process.pid());
        oldest = std::max(oldest, absl::Seconds(process.age_seconds()));
        quiet_since_ =
            std::min(quiet_since_, read - absl::Seconds(process.activity().network_idle_seconds()));
      }
      *report.add_processes() = std::move(process);
    }
    report.set_interrupted(signals_.Concerns(finished_ ? absl::InfinitePast() : now - oldest, now));
    report.set_interrupted_again(signals_.WasJustRepeated(now));
    resources_.AddTo(report, read);
    std::erase_if(stacks_, [&](std::future<v1::StackReply>& reply) {
      if (reply.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return false;
      *report.add_stacks() = reply.get();
      return true;
    });
    return report;
  }

  // Whether a report now could tell only that the job goes on as before.
  bool IsCalm(absl::Time now) const {
    return now < calm_until_ && !verdict_pending_ && stacks_.empty() && resources_.is_steady() &&
           table_.HasOnlyNewCalls();
  }

  void Look(absl::Time now) {
    const bool calm = IsCalm(now);
    for (const std::string& notice : calm ? table_.Skim(now) : table_.Refresh(now)) {
      announcer_.Notice(notice);
    }
    const bool sends = !calm && reporter_.MaySend(now);
    if (sends) reporter_.Send(Gather(now));
    if (!calm) calm_until_ = sends ? now + kBetweenCalmReports : now;
    const std::optional<v1::WatchResponse> response =
        reporter_.Receive(sends ? kPatienceForAnswer : absl::ZeroDuration(), now);
    if (sends) reported_finish_ = finished_.has_value();
    // A late answer may be to a report from before the command's end.
    verdict_pending_ = response ? response->verdict_pending() || (finished_ && !reported_finish_)
                                : reporter_.expects_answer();
    if (response) Obey(*response);
  }

  void Obey(const v1::WatchResponse& response) {
    look_ = response.look();
    for (const v1::StackRequest& request : response.stack_requests()) TakeStacks(request);
    for (const v1::IncidentUpdate& update : response.incidents()) announcer_.Announce(update);
    if (!response.end_process_ids().empty()) {
      // An order that has crossed the news of a signal is void.
      if (options_.watch.observe_only() || signals_.ForbidsEnding(MonotonicNow())) return;
      if (!signals_.WasJustRepeated(MonotonicNow())) parent_.WriteLine("ended");
      table_.End({response.end_process_ids().begin(), response.end_process_ids().end()},
                 MonotonicNow());
    }
  }

  void TakeLeave(absl::Time now) {
    if (command_ != 0 && table_.HasLiveRanks() && !live_ranks_.empty()) {
      announcer_.Tell(absl::StrCat(LiveRanksText(),
                                   ", and are no longer watched. They were not "
                                   "ended, since they may be at work."));
    }
    reporter_.Conclude();
    if (!options_.says_farewell || !reporter_.connected()) return;
    if (const auto late = reporter_.Receive(kPatienceForFarewell, now)) Obey(*late);
    if (!reporter_.MaySend(now)) return;
    v1::WatchRequest report = Gather(now);
    report.set_last(true);
    reporter_.Send(std::move(report));
    if (const auto response = reporter_.Receive(kPatienceForFarewell, now)) Obey(*response);
  }

  void TakeStacks(const v1::StackRequest& request) {
    std::vector<StackTarget> targets;
    for (const int64_t id : request.process_ids()) {
      std::optional<StackTarget> target = table_.AsStackTarget(id, MonotonicNow());
      if (!target) continue;
      target->native =
          options_.native_stacks || std::ranges::count(request.native_process_ids(), id) > 0;
      targets.push_back(*std::move(target));
    }
    has_new_stack_request_ = true;
    stacks_.push_back(platform::StartDetached(
        [request, targets = std::move(targets), address = options_.ras_address] {
          return request.stacks_only() ? CollectStacks(request.id(), targets)
                                       : CollectEvidence(request.id(), targets, address);
        }));
  }

  const AgentOptions& options_;
  Announcer& announcer_;
  Reporter reporter_;
  const std::string host_ = ValidUtf8(platform::HostName());
  const std::string name_ = NameAgent(host_);
  platform::ParentChannel parent_;
  ProcessTable table_;
  ResourceMeter resources_;
  std::vector<std::future<v1::StackReply>> stacks_;

  bool has_new_stack_request_ = false;
  int64_t sequence_ = 0;
  int64_t look_ = 0;
  absl::Time calm_until_ = absl::InfinitePast();
  bool verdict_pending_ = false;
  bool reported_finish_ = false;
  absl::Time said_alive_ = absl::InfinitePast();
  UserSignals signals_;
  // As of the last report.
  std::vector<platform::Pid> live_ranks_;
  // One of them has made no call and moved no data since then.
  absl::Time quiet_since_ = absl::InfiniteFuture();
  bool told_of_ranks_ = false;
  platform::Pid command_ = 0;
  bool command_failed_ = false;
  bool alone_ = false;
  std::optional<absl::Time> finished_;
};

}  // namespace

bool RunAgent(const AgentOptions& options, std::shared_ptr<CoordinatorLink> coordinator,
              Announcer& announcer) {
  return Agent(options, std::move(coordinator), announcer).Run();
}

}  // namespace hangdog::agent
