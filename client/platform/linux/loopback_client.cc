#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <utility>

#include "client/platform/linux/posix.h"
#include "client/platform/network.h"
#include "client/platform/system.h"

namespace hangdog::platform {
namespace {

class SocketClient final : public LoopbackClient {
 public:
  SocketClient(Descriptor socket, absl::Time deadline)
      : socket_(std::move(socket)), deadline_(deadline) {}

  absl::Status Reach(int port) {
    const sockaddr_in address = {.sin_family = AF_INET,
                                 .sin_port = htons(static_cast<uint16_t>(port)),
                                 .sin_addr = {.s_addr = htonl(INADDR_LOOPBACK)}};
    const auto* generic = reinterpret_cast<const sockaddr*>(&address);
    int error = connect(socket_.get(), generic, sizeof address) == 0 ? 0 : errno;
    if (error == EINPROGRESS) {
      if (absl::Status ready = Await(POLLOUT); !ready.ok()) return ready;
      socklen_t size = sizeof error;
      getsockopt(socket_.get(), SOL_SOCKET, SO_ERROR, &error, &size);
    }
    if (error == ECONNREFUSED) return absl::NotFoundError("nobody listens");
    return error == 0 ? absl::OkStatus() : OsError(error, "cannot connect");
  }

  absl::Status Send(std::string_view bytes) override {
    while (!bytes.empty()) {
      if (absl::Status ready = Await(POLLOUT); !ready.ok()) return ready;
      const ssize_t sent = send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
      if (sent >= 0) {
        bytes.remove_prefix(sent);
      } else if (errno != EINTR && errno != EAGAIN) {
        return OsError(errno, "cannot send");
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::string> Receive() override {
    while (true) {
      if (absl::Status ready = Await(POLLIN); !ready.ok()) return ready;
      std::array<char, 16384> buffer;
      const ssize_t size = recv(socket_.get(), buffer.data(), buffer.size(), 0);
      if (size >= 0) return std::string(buffer.data(), size);
      if (errno != EINTR && errno != EAGAIN) return OsError(errno, "cannot receive");
    }
  }

 private:
  absl::Status Await(int16_t events) const {
    pollfd wanted{.fd = socket_.get(), .events = events};
    while (MonotonicNow() < deadline_) {
      if (Poll({&wanted, 1}, deadline_ - MonotonicNow())) return absl::OkStatus();
    }
    return absl::DeadlineExceededError("no answer in time");
  }

  const Descriptor socket_;
  const absl::Time deadline_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<LoopbackClient>> LoopbackClient::Connect(int port,
                                                                        absl::Duration timeout) {
  Descriptor opened(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!opened.is_open()) return OsError(errno, "cannot make a socket");
  auto client = std::make_unique<SocketClient>(std::move(opened), MonotonicNow() + timeout);
  if (absl::Status reached = client->Reach(port); !reached.ok()) return reached;
  return client;
}

}  // namespace hangdog::platform
