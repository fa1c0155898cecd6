#include "client/platform/line_stream.h"

#include <unistd.h>

#include <array>
#include <cerrno>

#include "client/platform/linux/posix.h"

namespace hangdog::platform {

bool LineStream::Receive(absl::Duration timeout) {
  pollfd input{.fd = input_, .events = POLLIN};
  if (!Poll({&input, 1}, timeout)) return false;
  std::array<char, 4096> buffer;
  const ssize_t size = read(input_, buffer.data(), buffer.size());
  if (size > 0) {
    received_.append(buffer.data(), static_cast<size_t>(size));
  } else if (size == 0 || (errno != EINTR && errno != EAGAIN)) {
    closed_ = true;
  }
  return size > 0;
}

std::optional<size_t> LineStream::Send(std::string_view bytes) const {
  const ssize_t written = WriteWithoutHarm(output_, bytes);
  return written < 0 ? std::nullopt : std::optional<size_t>(written);
}

}  // namespace hangdog::platform
