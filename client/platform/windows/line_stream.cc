#include "client/platform/line_stream.h"

#include <algorithm>

#include "client/platform/windows/win32.h"

namespace hangdog::platform {
namespace {

// There is no waiting on a plain pipe with a timeout.
constexpr absl::Duration kPollPeriod = absl::Milliseconds(25);
// A pipe that does not block takes nothing of a write that is larger than the room in it.
constexpr size_t kLargestWrite = 2048;

}  // namespace

bool LineStream::Receive(absl::Duration timeout) {
  const std::optional<std::string> bytes = ReadAvailable(input_);
  closed_ = !bytes;
  if (closed_) return false;
  if (bytes->empty() && timeout > absl::ZeroDuration()) {
    Sleep(Milliseconds(std::min(timeout, kPollPeriod)));
  }
  received_ += *bytes;
  return !bytes->empty();
}

std::optional<size_t> LineStream::Send(std::string_view bytes) const {
  DWORD mode = PIPE_NOWAIT;
  SetNamedPipeHandleState(output_, &mode, nullptr, nullptr);
  DWORD written = 0;
  if (!WriteFile(output_, bytes.data(), std::min(bytes.size(), kLargestWrite), &written, nullptr)) {
    return std::nullopt;
  }
  return written;
}

}  // namespace hangdog::platform
