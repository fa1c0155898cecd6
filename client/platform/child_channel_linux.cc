#include <sys/wait.h>

#include <csignal>
#include <thread>
#include <utility>

#include "client/platform/child_channel.h"
#include "client/platform/line_stream.h"
#include "client/platform/posix.h"
#include "client/platform/subprocess.h"

namespace hangdog::platform {
namespace {

class PipeChannel final : public ChildChannel {
 public:
  PipeChannel(Pid child, Descriptor to_child, Descriptor from_child)
      : child_(child),
        to_child_(std::move(to_child)),
        from_child_(std::move(from_child)),
        lines_(from_child_.get(), LineStream::kNone) {}

  ~PipeChannel() override {
    if (waitpid(child_, nullptr, WNOHANG) != 0) return;
    kill(child_, SIGKILL);
    // A process that is stuck in a driver outlives SIGKILL.
    std::thread([child = child_] { waitpid(child, nullptr, 0); }).detach();
  }

  std::optional<std::string> ReadLine() override { return lines_.ReadLine(absl::ZeroDuration()); }
  bool closed() const override { return lines_.closed(); }

 private:
  const Pid child_;
  const Descriptor to_child_;
  const Descriptor from_child_;
  LineStream lines_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<ChildChannel>> ChildChannel::Start(
    const std::vector<std::string>& argv) {
  absl::StatusOr<Pipe> down = Pipe::Create();
  if (!down.ok()) return down.status();
  absl::StatusOr<Pipe> up = Pipe::Create();
  if (!up.ok()) return up.status();
  const absl::StatusOr<Pid> child =
      Spawn(argv, EnvironmentWith({}), down->reader.get(), up->writer.get(), -1);
  if (!child.ok()) return child.status();
  return std::make_unique<PipeChannel>(*child, std::move(down->writer), std::move(up->reader));
}

}  // namespace hangdog::platform
