// What it takes to stand between a shell and a command without being noticed.
#ifndef HANGDOG_CLIENT_PLATFORM_JOB_HOST_H_
#define HANGDOG_CLIENT_PLATFORM_JOB_HOST_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/platform/process.h"
#include "client/platform/subprocess.h"

namespace hangdog::platform {

// A signal that was sent to this process, and so was meant for the command.
struct SignalEvent {
  enum class Meaning : uint8_t {
    // The job is to end, however long that takes: SIGTERM.
    kEnd,
    // The job is to end, unless it has a use of its own for this: Ctrl-C.
    kInterrupt,
    kOther,
  };
  int signal = 0;
  Meaning meaning = Meaning::kOther;
  // The command was sent it too, by the terminal or with its whole group.
  bool reached_command = false;
};

// A child has been reaped: the command, the agent or an adopted orphan.
struct ExitEvent {
  Pid pid = 0;
  ExitStatus status;
};

struct AgentLine {
  std::string text;
};

using JobEvent = std::variant<SignalEvent, ExitEvent, AgentLine>;

// Takes over this process's signals and children, and adopts every orphan below it. There can be
// only one, in a process with only one thread.
class JobHost {
 public:
  static absl::StatusOr<std::unique_ptr<JobHost>> Create();
  // Kills the agent if it is still there. The job runs on, except on Windows, where it ends
  // with this process, however that ends.
  virtual ~JobHost() = default;

  // Starts a child whose stdin and stdout are TellAgent and AgentLine.
  virtual absl::StatusOr<Pid> StartAgent(const std::vector<std::string>& argv) = 0;
  // Starts a child in the state that this process was started in. Fails as BecomeProgram does.
  virtual absl::StatusOr<Pid> StartCommand(const std::vector<std::string>& argv,
                                           const EnvironmentChanges& environment) = 0;

  // May return early with nothing. The agent's lines come before any exit that followed them.
  virtual std::vector<JobEvent> Wait(absl::Duration timeout) = 0;
  virtual absl::Time Now() const = 0;

  // These two add the newline, and never block.
  virtual void TellAgent(std::string_view line) = 0;
  virtual void TellUser(std::string_view line) = 0;

  virtual void SignalCommand(int signal) = 0;
  virtual void KillAgent() = 0;

  // The command, and all that has come of it and has not been reaped.
  virtual std::vector<Pid> ListJob() const = 0;
  // As those of ProcessHandle.
  virtual void Terminate(Pid pid) = 0;
  virtual void Kill(Pid pid) = 0;
};

// Replaces this process with a program, found as a shell would. Returns only why it could not:
// kNotFound, kPermissionDenied or another. On Windows this process stays, and exits as it does.
absl::Status BecomeProgram(const std::vector<std::string>& argv);

}  // namespace hangdog::platform

#endif  // HANGDOG_CLIENT_PLATFORM_JOB_HOST_H_
