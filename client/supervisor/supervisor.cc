#include <algorithm>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "client/supervisor/messages.h"
#include "client/supervisor/run.h"
#include "client/supervisor/run_folder.h"
#include "common/base/timings.h"

namespace hangdog::supervisor {
namespace {

using platform::ExitStatus;
using platform::Pid;
using Meaning = platform::SignalEvent::Meaning;

// The command failed because hangdog ended a job.
constexpr int kEndedByHangdog = 124;
// A command that goes on for this long has recovered from the end of a training.
constexpr absl::Duration kFailureAfterEnding = absl::Seconds(120);
// While the agent may order a start.
constexpr absl::Duration kLookForLinesPeriod = absl::Milliseconds(50);

class Supervisor {
 public:
  Supervisor(platform::JobControl& host, const RunOptions& options, std::optional<Pid> agent,
             std::filesystem::path run_folder)
      : host_(host), options_(options), run_folder_(std::move(run_folder)), agent_(agent) {}

  int Run() {
    if (!agent_ || options_.max_restarts == 0) Start(0);
    while (command_ || agent_) {
      const absl::Time before = host_.Now();
      const std::vector<platform::JobEvent> events =
          host_.Wait(!command_ && MayStart() ? kLookForLinesPeriod
                                             : absl::Duration(kTimings.agent_heartbeat_period));
      // A longer wait means that this process was stopped too, as by Ctrl-Z.
      silence_ += std::min<absl::Duration>(host_.Now() - before, kTimings.agent_heartbeat_period);
      for (const platform::JobEvent& event : events) {
        std::visit([this](const auto& which) { Handle(which); }, event);
      }
      if (agent_ && silence_ >= kTimings.agent_heartbeat_timeout) {
        host_.KillAgent();
        LoseAgent("stopped answering");
      }
      if (agent_lost_) DiscardRings(run_folder_);
      // Only now, since a signal may have come along with the order.
      if (const std::optional<int> count = std::exchange(ordered_, std::nullopt)) Start(*count);
    }
    return exit_status_;
  }

 private:
  bool MayStart() const { return !interrupted_ && count_ < options_.max_restarts; }

  void Start(int count) {
    if (command_) return;
    if (!MayStart()) {
      TellOfExit("");
      return;
    }
    const bool is_first = std::exchange(count_, count) < 0;
    ended_at_ = absl::InfinitePast();
    other_signals_.clear();
    ranks_.clear();
    const std::vector<std::string> argv = count > 0 && !options_.restart_command.empty()
                                              ? platform::ShellCommand(options_.restart_command)
                                              : options_.command;
    platform::EnvironmentChanges environment = options_.environment;
    if (options_.max_restarts > 0) environment[kRestartCountVariable] = absl::StrCat(count);
    const absl::StatusOr<Pid> pid = host_.StartCommand(argv, environment);
    if (!pid.ok()) {
      NoteStartFailure(ExplainStartFailure(argv, pid.status()));
      return;
    }
    command_ = *pid;
    host_.TellAgent(absl::StrCat("command ", *pid));
    if (!agent_ || !MayStart()) host_.ReleaseStreams();
    if (is_first) SweepRunFolders();
  }

  void NoteStartFailure(const StartFailure& failure) {
    host_.TellUser("hangdog: " + failure.message);
    exit_status_ = failure.exit_status;
    if (options_.max_restarts > 0 || options_.writes_summary) {
      TellOfExit(" unstarted");
    } else {
      host_.KillAgent();
      agent_.reset();
    }
  }

  void TellOfExit(const char* remark) {
    if (host_.ListJob().empty()) host_.TellAgent("alone");
    host_.TellAgent(absl::StrCat("finish ", exit_status_, remark));
  }

  void Handle(const platform::SignalEvent& event) {
    if (event.meaning == Meaning::kStop) NoteInterruption();
    if (event.meaning == Meaning::kOther) other_signals_.insert(event.signal);
    if (command_) {
      host_.PassOn(event, *command_);
      return;
    }
    if (count_ < 0 && event.meaning == Meaning::kStop) exit_status_ = 128 + event.signal;
    // A rank that has left the group or the session was meant to escape such a signal.
    if (event.reached_group || event.from_system) return;
    for (const Pid pid : host_.ListJob()) {
      if (std::ranges::count(ranks_, pid) > 0) host_.PassOn(event, pid);
    }
  }

  void Handle(const platform::AgentLine& line) {
    silence_ = absl::ZeroDuration();
    const std::vector<std::string> words = absl::StrSplit(line.text, ' ');
    if (words[0] == "ended") ended_at_ = host_.Now();
    if (words[0] == "done") agent_done_ = true;
    if (words[0] == "finished" && absl::SimpleAtoi(words.back(), &count_)) exit_status_ = 0;
    if (words[0] == "gone") agent_.reset();
    if (int count = 0; words[0] == "start" && absl::SimpleAtoi(words.back(), &count)) {
      ordered_ = count;
    }
    if (words[0] != "ranks") return;
    ranks_.clear();
    for (const std::string& word : words) {
      if (Pid pid = 0; absl::SimpleAtoi(word, &pid)) ranks_.push_back(pid);
    }
  }

  void Handle(const platform::ExitEvent& event) {
    const ExitStatus status = event.status;
    if (event.pid == agent_) {
      LoseAgent(status.signal != 0 ? "was killed by " + platform::SignalName(status.signal)
                                   : absl::StrCat("exited with status ", status.code));
      return;
    }
    const bool is_command = event.pid == command_;
    if (is_command) {
      command_.reset();
      const int own = platform::ToExitCode(status);
      // Such a signal as SIGUSR1 stops a command that has no handler for it.
      if (other_signals_.contains(own - 128)) NoteInterruption();
      const bool by_hangdog = host_.Now() - ended_at_ < kFailureAfterEnding;
      exit_status_ = own != 0 && by_hangdog ? kEndedByHangdog : own;
    }
    host_.TellAgent(absl::StrCat("reaped ", event.pid, " ", status.code, " ", status.signal));
    if (is_command) TellOfExit("");
  }

  void NoteInterruption() {
    interrupted_ = true;
    host_.TellAgent("interrupted");
    host_.ReleaseJob();
    ended_at_ = absl::InfinitePast();
  }

  void LoseAgent(const std::string& how) {
    agent_.reset();
    if (agent_done_) return;
    agent_lost_ = true;
    // Only the agent can tell that nothing is left of an attempt, so there is none after the first.
    if (count_ < 0 && MayStart()) ordered_ = ordered_.value_or(0);
    host_.TellUser(absl::StrCat("hangdog: this job is no longer watched, because hangdog's agent ",
                                how, ". The job itself is not affected",
                                MayStart() ? ", but it will not be restarted." : "."));
    if (count_ >= 0) ordered_.reset();
  }

  platform::JobControl& host_;
  const RunOptions& options_;
  const std::filesystem::path run_folder_;
  // Empty once there is none to wait for.
  std::optional<Pid> agent_;
  bool agent_done_ = false;
  bool agent_lost_ = false;
  absl::Duration silence_;
  // Those that have come, and that do not in themselves mean that the job is to stop.
  std::set<int> other_signals_;
  bool interrupted_ = false;
  // The restart counts of the latest attempt, -1 before the first, and of one that is to start.
  int count_ = -1;
  std::optional<int> ordered_;
  // While it runs.
  std::optional<Pid> command_;
  // Of the latest attempt. A host that joins a run which is over has none.
  int exit_status_ = 1;
  // Those that have outlived the command.
  std::vector<Pid> ranks_;
  absl::Time ended_at_ = absl::InfinitePast();
};

}  // namespace

int Supervise(platform::JobControl& host, const RunOptions& options, std::optional<Pid> agent,
              const std::filesystem::path& run_folder) {
  return Supervisor(host, options, agent, run_folder).Run();
}

}  // namespace hangdog::supervisor
