#include "client/platform/channels.h"

#include "client/platform/internal.h"
#include "client/platform/system.h"

namespace hangdog::platform {
namespace {

// A reader that is this far behind is not coming back.
constexpr size_t kMaxUnsent = 1 << 20;

}  // namespace

std::optional<std::string> LineStream::ReadLine(absl::Duration timeout) {
  Flush();
  const absl::Time deadline = MonotonicNow() + timeout;
  while (!closed_) {
    if (const size_t end = received_.find('\n'); end != std::string::npos) {
      std::string line = received_.substr(0, end);
      received_.erase(0, end + 1);
      return line;
    }
    if (!Receive(deadline - MonotonicNow()) && MonotonicNow() >= deadline) break;
  }
  return std::nullopt;
}

void LineStream::WriteLine(std::string_view line) {
  {
    const absl::MutexLock lock(&mutex_);
    if (unsent_.size() < kMaxUnsent) unsent_.append(line).push_back('\n');
  }
  Flush();
}

void LineStream::Flush() {
  const absl::MutexLock lock(&mutex_);
  while (!unsent_.empty()) {
    const size_t written = Send(unsent_).value_or(unsent_.size());
    if (written == 0) return;
    unsent_.erase(0, written);
  }
}

ChildChannel::ChildChannel(Handle from_child, Handle to_child)
    : LineStream(from_child.get(), to_child.get()),
      from_child_(std::move(from_child)),
      to_child_(std::move(to_child)) {}

absl::StatusOr<std::unique_ptr<ChildChannel>> ChildChannel::Connect(
    absl::FunctionRef<absl::Status(RawHandle, RawHandle)> spawn) {
  absl::StatusOr<Pipe> in = Pipe::Create();
  if (!in.ok()) return in.status();
  absl::StatusOr<Pipe> out = Pipe::Create();
  if (!out.ok()) return out.status();
  if (absl::Status status = spawn(in->reader.get(), out->writer.get()); !status.ok()) return status;
  return std::unique_ptr<ChildChannel>(
      new ChildChannel(std::move(out->reader), std::move(in->writer)));
}

}  // namespace hangdog::platform
