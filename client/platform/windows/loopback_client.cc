#include <array>

#include "client/platform/network.h"
#include "client/platform/system.h"
#include "client/platform/windows/winsock.h"

namespace hangdog::platform {
namespace {

class SocketClient final : public LoopbackClient {
 public:
  explicit SocketClient(absl::Time deadline) : deadline_(deadline) {
    u_long on = 1;
    ioctlsocket(socket_.get(), FIONBIO, &on);
  }

  absl::Status Reach(int port) {
    int error = socket_.Connect(port);
    if (error == WSAEWOULDBLOCK) {
      if (absl::Status ready = Await(true); !ready.ok()) return ready;
      int size = sizeof error;
      getsockopt(socket_.get(), SOL_SOCKET, SO_ERROR, reinterpret_cast<char*>(&error), &size);
    }
    if (error == WSAECONNREFUSED) return absl::NotFoundError("nobody listens");
    return error == 0 ? absl::OkStatus() : OsError(error, "cannot connect");
  }

  absl::Status Send(std::string_view bytes) override {
    while (!bytes.empty()) {
      if (absl::Status ready = Await(true); !ready.ok()) return ready;
      const int sent = send(socket_.get(), bytes.data(), static_cast<int>(bytes.size()), 0);
      if (sent >= 0) {
        bytes.remove_prefix(sent);
      } else if (WSAGetLastError() != WSAEWOULDBLOCK) {
        return OsError(WSAGetLastError(), "cannot send");
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::string> Receive() override {
    while (true) {
      if (absl::Status ready = Await(false); !ready.ok()) return ready;
      std::array<char, 16384> buffer;
      const int size = recv(socket_.get(), buffer.data(), buffer.size(), 0);
      if (size >= 0) return std::string(buffer.data(), size);
      if (WSAGetLastError() != WSAEWOULDBLOCK) return OsError(WSAGetLastError(), "cannot receive");
    }
  }

 private:
  // With select, since WSAPoll misses a refused connection on some versions of Windows.
  absl::Status Await(bool writing) const {
    while (MonotonicNow() < deadline_) {
      fd_set wanted = {.fd_count = 1, .fd_array = {socket_.get()}};
      fd_set failed = wanted;
      timeval timeout = absl::ToTimeval(deadline_ - MonotonicNow());
      const int ready =
          select(0, writing ? nullptr : &wanted, writing ? &wanted : nullptr, &failed, &timeout);
      if (ready != 0) return absl::OkStatus();
    }
    return absl::DeadlineExceededError("no answer in time");
  }

  const Socket socket_;
  const absl::Time deadline_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<LoopbackClient>> LoopbackClient::Connect(int port,
                                                                        absl::Duration timeout) {
  auto client = std::make_unique<SocketClient>(MonotonicNow() + timeout);
  if (absl::Status reached = client->Reach(port); !reached.ok()) return reached;
  return client;
}

}  // namespace hangdog::platform
