#include <utility>

#include "client/platform/child_channel.h"
#include "client/platform/line_stream.h"
#include "client/platform/spawn.h"

namespace hangdog::platform {
namespace {

class PipeChannel final : public ChildChannel {
 public:
  PipeChannel(Handle job, Handle to_child, Handle from_child)
      : job_(std::move(job)),
        to_child_(std::move(to_child)),
        from_child_(std::move(from_child)),
        lines_(from_child_.get(), LineStream::kNone) {}

  std::optional<std::string> ReadLine() override { return lines_.ReadLine(absl::ZeroDuration()); }
  bool closed() const override { return lines_.closed(); }

 private:
  // Closing it kills the child.
  const Handle job_;
  const Handle to_child_;
  const Handle from_child_;
  LineStream lines_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<ChildChannel>> ChildChannel::Start(
    const std::vector<std::string>& argv) {
  absl::StatusOr<Pipe> down = Pipe::Create();
  if (!down.ok()) return down.status();
  absl::StatusOr<Pipe> up = Pipe::Create();
  if (!up.ok()) return up.status();
  absl::StatusOr<Handle> job = CreateJob();
  if (!job.ok()) return job.status();
  const absl::StatusOr<Child> child =
      SpawnHelper(argv, {}, job->get(), down->reader.get(), up->writer.get(), nullptr);
  if (!child.ok()) return child.status();
  return std::make_unique<PipeChannel>(*std::move(job), std::move(down->writer),
                                       std::move(up->reader));
}

}  // namespace hangdog::platform
