#include <sys/wait.h>

#include <csignal>
#include <thread>
#include <utility>

#include "client/platform/linux/posix.h"
#include "client/platform/pipe_channel.h"
#include "client/platform/subprocess.h"

namespace hangdog::platform {
namespace {

class Leash {
 public:
  explicit Leash(Pid child) : child_(child) {}
  Leash(Leash&& other) noexcept : child_(std::exchange(other.child_, 0)) {}

  ~Leash() {
    if (child_ == 0 || waitpid(child_, nullptr, WNOHANG) != 0) return;
    kill(child_, SIGKILL);
    // A process that is stuck in a driver outlives SIGKILL.
    std::thread([child = child_] { waitpid(child, nullptr, 0); }).detach();
  }

 private:
  Pid child_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<ChildChannel>> ChildChannel::Start(
    const std::vector<std::string>& argv) {
  return PipeChannel<Pipe, Leash>::Open([&](int in, int out) -> absl::StatusOr<Leash> {
    const absl::StatusOr<Pid> child = Spawn(argv, EnvironmentWith({}), in, out, -1);
    if (!child.ok()) return child.status();
    return Leash(*child);
  });
}

}  // namespace hangdog::platform
