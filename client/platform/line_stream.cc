#include "client/platform/line_stream.h"

#include "client/platform/system.h"

namespace hangdog::platform {
namespace {

// A reader that is this far behind is not coming back.
constexpr size_t kMostUnsent = 1 << 20;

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
    if (unsent_.size() < kMostUnsent) unsent_.append(line).push_back('\n');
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

}  // namespace hangdog::platform
