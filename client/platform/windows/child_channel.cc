#include "client/platform/pipe_channel.h"
#include "client/platform/windows/spawn.h"

namespace hangdog::platform {

absl::StatusOr<std::unique_ptr<ChildChannel>> ChildChannel::Start(
    const std::vector<std::string>& argv) {
  // Closing the job kills the child.
  return PipeChannel<Pipe, Handle>::Open([&](HANDLE in, HANDLE out) -> absl::StatusOr<Handle> {
    absl::StatusOr<Handle> job = CreateJob();
    if (!job.ok()) return job;
    const absl::StatusOr<Child> child = SpawnHelper(argv, {}, job->get(), in, out, nullptr);
    if (!child.ok()) return child.status();
    return job;
  });
}

}  // namespace hangdog::platform
