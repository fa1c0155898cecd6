#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <utility>

#include "client/platform/channels.h"
#include "client/platform/linux/posix.h"

namespace hangdog::platform {
namespace {

class SocketConnection final : public LocalConnection {
 public:
  explicit SocketConnection(Descriptor socket) : socket_(std::move(socket)) {}

  bool Read(std::span<char> bytes) override {
    while (!bytes.empty()) {
      const ssize_t count = recv(socket_.get(), bytes.data(), bytes.size(), 0);
      if (count < 0 && errno == EINTR) continue;
      if (count <= 0) return false;
      bytes = bytes.subspan(count);
    }
    return true;
  }

  bool Write(std::string_view bytes) override {
    while (!bytes.empty()) {
      const ssize_t count = send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
      if (count < 0 && errno == EINTR) continue;
      if (count <= 0) return false;
      bytes.remove_prefix(count);
    }
    return true;
  }

  bool PeerHasGone() override {
    pollfd watched{.fd = socket_.get(), .events = POLLRDHUP};
    return Poll({&watched, 1}, absl::ZeroDuration());
  }

 private:
  Descriptor socket_;
};

class SocketListener final : public LocalListener {
 public:
  SocketListener(Descriptor socket, std::string path)
      : socket_(std::move(socket)), path_(std::move(path)) {}

  const std::string& name() const override { return path_; }

  std::unique_ptr<LocalConnection> Accept() override {
    Descriptor accepted(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!accepted.is_open()) return nullptr;
    return std::make_unique<SocketConnection>(std::move(accepted));
  }

 private:
  Descriptor socket_;
  std::string path_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<LocalListener>> LocalListener::Create(
    const std::filesystem::path& folder) {
  const std::string path = (folder / "relay.sock").string();
  const std::string what = "cannot listen at " + path;
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() >= sizeof address.sun_path) return OsError(ENAMETOOLONG, what);
  path.copy(address.sun_path, path.size());
  Descriptor listener(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!listener.is_open() ||
      bind(listener.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0) {
    return OsError(errno, what);
  }
  return std::make_unique<SocketListener>(std::move(listener), path);
}

}  // namespace hangdog::platform
