#include "client/launch/supervisor.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/launch/run_folder.h"
#include "client/platform/system.h"

namespace hangdog::launch {
namespace {

using platform::ExitStatus;
using platform::Pid;
using Meaning = platform::SignalEvent::Meaning;

constexpr absl::Duration kTick = absl::Seconds(1);
constexpr absl::Duration kClearingTick = absl::Milliseconds(50);
constexpr absl::Duration kLongestSilence = absl::Seconds(15);
// From TERM to KILL, and from KILL to giving up on a process that is stuck in a driver.
constexpr absl::Duration kGrace = absl::Seconds(5);
// A command that exits this soon after a Ctrl-C did so because of it. Later, it had survived it.
constexpr absl::Duration kSuccessAfterInterrupt = absl::Seconds(5);
constexpr absl::Duration kFailureAfterInterrupt = absl::Seconds(60);

// A command that goes on for this long has got over the end of a training.
constexpr absl::Duration kFailureAfterEnding = absl::Seconds(120);

class Supervisor {
 public:
  Supervisor(platform::JobHost& host, Pid command, std::optional<Pid> agent,
             std::filesystem::path run_folder)
      : host_(host), command_(command), run_folder_(std::move(run_folder)), agent_(agent) {}

  int Run() {
    host_.TellAgent(absl::StrCat("command ", command_));
    bool clearing = false;
    while (!exit_status_ || agent_ || clearing || MustStayForOthers()) {
      const absl::Time before = host_.Now();
      const bool polls = clearing || staying_since_.has_value();
      const std::vector<platform::JobEvent> events = host_.Wait(polls ? kClearingTick : kTick);
      // A longer wait means that this process was stopped too, as by Ctrl-Z.
      silence_ += std::min(host_.Now() - before, kTick);
      for (const platform::JobEvent& event : events) {
        std::visit([this](const auto& which) { Handle(which); }, event);
      }
      if (agent_ && silence_ >= kLongestSilence) {
        host_.KillAgent();
        LoseAgent("stopped answering");
      }
      if (agent_lost_) DiscardRings(run_folder_);
      // While the agent stays, ranks of another training may be at work.
      clearing = exit_status_ && (interrupted_ || (JustEnded() && !agent_)) && ClearWhatRemains();
    }
    return *exit_status_;
  }

 private:
  void Handle(const platform::SignalEvent& event) {
    if (event.meaning != Meaning::kOther) {
      host_.TellAgent("interrupted");
      if (exit_status_) interrupted_ = true;
    }
    signals_[event.signal] = {event.meaning, host_.Now()};
    if (!exit_status_ && !event.reached_command) host_.SignalCommand(event.signal);
  }

  void Handle(const platform::AgentLine& line) {
    silence_ = absl::ZeroDuration();
    if (line.text == "ended") ended_at_ = host_.Now();
    if (line.text == "done") agent_done_ = true;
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
      interrupted_ = ExitedOnSignal(status);
      if (interrupted_) host_.TellAgent("interrupted");
      const int own = platform::ToExitCode(status);
      exit_status_ = own != 0 && JustEnded() && !interrupted_ ? kEndedByHangdog : own;
    }
    host_.TellAgent(absl::StrCat("reaped ", event.pid, " ", status.code, " ", status.signal));
    if (!is_command) return;
    if (host_.ListJob().empty()) host_.TellAgent("alone");
    host_.TellAgent("finish");
  }

  bool JustEnded() const { return host_.Now() - ended_at_ < kFailureAfterEnding; }

  // On Windows nothing outlives this process, and what the command has left may be at work.
  bool MustStayForOthers() {
    if (!platform::kWindows || interrupted_ || JustEnded()) return false;
    const std::vector<Pid> remaining = host_.ListJob();
    if (remaining.empty()) return false;
    if (!staying_since_) staying_since_ = host_.Now();
    if (host_.Now() - *staying_since_ >= kTick && !std::exchange(told_of_staying_, true)) {
      host_.TellUser(absl::StrCat("hangdog: the command has exited; waiting for process ",
                                  remaining[0], ", which it started. Ctrl-C ends what is left."));
    }
    return true;
  }

  bool ExitedOnSignal(ExitStatus status) const {
    const int own = platform::ToExitCode(status);
    const absl::Duration window = own == 0 ? kSuccessAfterInterrupt : kFailureAfterInterrupt;
    return std::ranges::any_of(signals_, [&](const auto& entry) {
      const auto& [signal, last] = entry;
      return own == 128 + signal || last.meaning == Meaning::kEnd ||
             (last.meaning == Meaning::kInterrupt && host_.Now() - last.time < window);
    });
  }

  void LoseAgent(const std::string& how) {
    agent_.reset();
    if (agent_done_) return;
    agent_lost_ = true;
    host_.TellUser(absl::StrCat("hangdog: this job is no longer watched, because hangdog's agent ",
                                how, ". The job itself is not affected."));
  }

  // Takes the next step in ending what the command has left. Returns whether more are needed.
  bool ClearWhatRemains() {
    if (!clearing_since_) clearing_since_ = host_.Now();
    const absl::Duration elapsed = host_.Now() - *clearing_since_;
    const std::vector<Pid> remaining = host_.ListJob();
    for (const Pid pid : remaining) {
      if (elapsed >= kGrace) {
        host_.Kill(pid);
        if (!killing_since_) killing_since_ = host_.Now();
      } else if (asked_to_end_.insert(pid).second) {
        host_.Terminate(pid);
      }
    }
    if (!killing_since_ || host_.Now() - *killing_since_ < kGrace) return !remaining.empty();
    if (!remaining.empty() && !agent_) {
      host_.TellUser(absl::StrCat("hangdog: process ", remaining[0],
                                  " could not be ended; it may be stuck in a driver or a mount."));
    }
    return false;
  }

  struct LastSignal {
    Meaning meaning;
    absl::Time time;
  };

  platform::JobHost& host_;
  const Pid command_;
  const std::filesystem::path run_folder_;
  // Empty once there is none to wait for.
  std::optional<Pid> agent_;
  bool agent_done_ = false;
  bool agent_lost_ = false;
  absl::Duration silence_;
  std::map<int, LastSignal> signals_;
  // Set once the command has exited.
  std::optional<int> exit_status_;
  bool interrupted_ = false;
  absl::Time ended_at_ = absl::InfinitePast();
  std::optional<absl::Time> clearing_since_;
  std::optional<absl::Time> killing_since_;
  std::set<Pid> asked_to_end_;
  std::optional<absl::Time> staying_since_;
  bool told_of_staying_ = false;
};

}  // namespace

int Supervise(platform::JobHost& host, Pid command, std::optional<Pid> agent,
              const std::filesystem::path& run_folder) {
  return Supervisor(host, command, agent, run_folder).Run();
}

}  // namespace hangdog::launch
