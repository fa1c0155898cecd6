#include "client/platform/channels.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "client/platform/linux/posix.h"

namespace hangdog::platform {

bool LineStream::Receive(absl::Duration timeout) {
  if (!Poll(input_, POLLIN, timeout)) return false;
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
  const ssize_t written = WriteNonBlocking(output_, bytes);
  return written < 0 ? std::nullopt : std::optional<size_t>(written);
}

ParentChannel::ParentChannel() : LineStream(STDIN_FILENO, STDOUT_FILENO) {}

absl::StatusOr<std::unique_ptr<ChildChannel>> ChildChannel::Start(
    const std::vector<std::string>& argv) {
  absl::StatusOr<Pid> child;
  auto channel =
      Connect([&](int in, int out) { return (child = Spawn(argv, {}, in, out, -1)).status(); });
  if (!channel.ok()) return channel;
  (*channel)->kill_ = [pid = *child] {
    if (waitpid(pid, nullptr, WNOHANG) != 0) return;
    kill(pid, SIGKILL);
    ReapInBackground(pid);
  };
  return channel;
}

bool LocalConnection::Read(std::span<char> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = recv(handle_.get(), bytes.data(), bytes.size(), 0);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    bytes = bytes.subspan(count);
  }
  return true;
}

bool LocalConnection::Write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = send(handle_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    bytes.remove_prefix(count);
  }
  return true;
}

bool LocalConnection::PeerHasGone() const {
  return Poll(handle_.get(), POLLRDHUP, absl::ZeroDuration());
}

absl::StatusOr<std::unique_ptr<LocalListener>> LocalListener::Create(const fs::path& folder) {
  const std::string path = (folder / "relay.sock").string();
  const std::string what = "cannot listen at " + path;
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() >= sizeof address.sun_path) return OsError(ENAMETOOLONG, what);
  path.copy(address.sun_path, path.size());
  Handle listener(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!listener.is_open() ||
      bind(listener.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0) {
    return OsError(errno, what);
  }
  return std::unique_ptr<LocalListener>(new LocalListener(path, std::move(listener)));
}

std::unique_ptr<LocalConnection> LocalListener::Accept() {
  Handle accepted(accept4(handle_.get(), nullptr, nullptr, SOCK_CLOEXEC));
  return accepted.is_open() ? std::make_unique<LocalConnection>(std::move(accepted)) : nullptr;
}

}  // namespace hangdog::platform
