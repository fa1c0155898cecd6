#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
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

class Supervisor {
 public:
  Supervisor(platform::JobControl& host, Pid command, std::optional<Pid> agent,
             std::filesystem::path run_folder)
      : host_(host), command_(command), run_folder_(std::move(run_folder)), agent_(agent) {}

  int Run() {
    host_.TellAgent(absl::StrCat("command ", command_));
    while (!exit_status_ || agent_) {
      const absl::Time before = host_.Now();
      const std::vector<platform::JobEvent> events = host_.Wait(kTimings.agent_heartbeat_period);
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
    }
    return *exit_status_;
  }

 private:
  void Handle(const platform::SignalEvent& event) {
    if (event.meaning == Meaning::kStop) NoteInterruption();
    if (event.meaning == Meaning::kOther) other_signals_.insert(event.signal);
    if (!exit_status_) {
      host_.PassOn(event, command_);
      return;
    }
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
    if (words[0] == "gone") agent_.reset();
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
    const bool is_command = event.pid == command_ && !exit_status_;
    if (is_command) {
      const int own = platform::ToExitCode(status);
      // Such a signal as SIGUSR1 stops a command that has no handler for it.
      if (other_signals_.contains(own - 128)) NoteInterruption();
      const bool by_hangdog = host_.Now() - ended_at_ < kFailureAfterEnding;
      exit_status_ = own != 0 && by_hangdog ? kEndedByHangdog : own;
    }
    host_.TellAgent(absl::StrCat("reaped ", event.pid, " ", status.code, " ", status.signal));
    if (!is_command) return;
    if (host_.ListJob().empty()) host_.TellAgent("alone");
    host_.TellAgent("finish");
  }

  void NoteInterruption() {
    host_.TellAgent("interrupted");
    host_.ReleaseJob();
    ended_at_ = absl::InfinitePast();
  }

  void LoseAgent(const std::string& how) {
    agent_.reset();
    if (agent_done_) return;
    agent_lost_ = true;
    host_.TellUser(absl::StrCat("hangdog: this job is no longer watched, because hangdog's agent ",
                                how, ". The job itself is not affected."));
  }

  platform::JobControl& host_;
  const Pid command_;
  const std::filesystem::path run_folder_;
  // Empty once there is none to wait for.
  std::optional<Pid> agent_;
  bool agent_done_ = false;
  bool agent_lost_ = false;
  absl::Duration silence_;
  // Those that have come, and that do not in themselves mean that the job is to stop.
  std::set<int> other_signals_;
  // Set once the command has exited.
  std::optional<int> exit_status_;
  // Those that have outlived the command.
  std::vector<Pid> ranks_;
  absl::Time ended_at_ = absl::InfinitePast();
};

}  // namespace

int Supervise(platform::JobControl& host, Pid command, std::optional<Pid> agent,
              const std::filesystem::path& run_folder) {
  return Supervisor(host, command, agent, run_folder).Run();
}

}  // namespace hangdog::supervisor
