// A ChildChannel on either system's pipes. Nothing outside this folder includes it.
#ifndef HANGDOG_CLIENT_PLATFORM_PIPE_CHANNEL_H_
#define HANGDOG_CLIENT_PLATFORM_PIPE_CHANNEL_H_

#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "client/platform/channels.h"
#include "client/platform/line_stream.h"

namespace hangdog::platform {

// Destroying a `Leash` kills the child.
template <typename Pipe, typename Leash>
class PipeChannel final : public ChildChannel {
 public:
  // `spawn` takes the child's stdin and stdout, and returns an absl::StatusOr<Leash>.
  template <typename Spawn>
  static absl::StatusOr<std::unique_ptr<ChildChannel>> Open(Spawn spawn) {
    absl::StatusOr<Pipe> down = Pipe::Create();
    if (!down.ok()) return down.status();
    absl::StatusOr<Pipe> up = Pipe::Create();
    if (!up.ok()) return up.status();
    absl::StatusOr<Leash> leash = spawn(down->reader.get(), up->writer.get());
    if (!leash.ok()) return leash.status();
    return std::make_unique<PipeChannel>(*std::move(leash), std::move(down->writer),
                                         std::move(up->reader));
  }

  using End = decltype(Pipe::reader);
  PipeChannel(Leash leash, End to_child, End from_child)
      : to_child_(std::move(to_child)),
        from_child_(std::move(from_child)),
        lines_(from_child_.get(), LineStream::kNone),
        leash_(std::move(leash)) {}

  std::optional<std::string> ReadLine() override { return lines_.ReadLine(absl::ZeroDuration()); }
  bool closed() const override { return lines_.closed(); }

 private:
  const End to_child_;
  const End from_child_;
  LineStream lines_;
  const Leash leash_;
};

}  // namespace hangdog::platform

#endif  // HANGDOG_CLIENT_PLATFORM_PIPE_CHANNEL_H_
