#include "client/platform/network.h"

#include <array>
#include <set>

#include "client/platform/internal.h"
#include "client/platform/socket.h"
#include "client/platform/system.h"
#include "common/base/detached.h"

namespace hangdog::platform {
namespace {

class SocketClient final : public LoopbackClient {
 public:
  explicit SocketClient(absl::Time deadline) : deadline_(deadline) { socket_.SetNonBlocking(); }

  absl::Status Open(int port) const {
    int error = socket_.Connect(port);
    if (error == Socket::kConnecting) {
      if (absl::Status ready = Await(/*writing=*/true); !ready.ok()) return ready;
      socklen_t size = sizeof error;
      getsockopt(socket_.get(), SOL_SOCKET, SO_ERROR, reinterpret_cast<char*>(&error), &size);
    }
    if (error == Socket::kRefused) return absl::NotFoundError("nobody listens");
    return error == 0 ? absl::OkStatus() : OsError(error, "cannot connect");
  }

  absl::Status Send(std::string_view bytes) override {
    while (!bytes.empty()) {
      if (absl::Status ready = Await(/*writing=*/true); !ready.ok()) return ready;
      const auto sent = send(socket_.get(), bytes.data(), bytes.size(), Socket::kNoSignal);
      if (sent >= 0) {
        bytes.remove_prefix(sent);
      } else if (!Socket::ShouldRetry()) {
        return OsError(Socket::LastError(), "cannot send");
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::string> Receive() override {
    while (true) {
      if (absl::Status ready = Await(/*writing=*/false); !ready.ok()) return ready;
      std::array<char, 16384> buffer;
      const auto size = recv(socket_.get(), buffer.data(), buffer.size(), 0);
      if (size >= 0) return std::string(buffer.data(), size);
      if (!Socket::ShouldRetry()) return OsError(Socket::LastError(), "cannot receive");
    }
  }

 private:
  absl::Status Await(bool writing) const {
    while (MonotonicNow() < deadline_) {
      if (socket_.Await(writing, deadline_ - MonotonicNow())) return absl::OkStatus();
    }
    return absl::DeadlineExceededError("no answer in time");
  }

  const Socket socket_;
  const absl::Time deadline_;
};

absl::StatusOr<ResolvedName> Resolve(const std::string& name) {
  const absl::StatusOr<std::vector<std::string>> addresses = LookUpAddresses(name);
  if (!addresses.ok()) return addresses.status();
  std::set<std::string> own = {"0.0.0.0", "::", "::1"};
  for (const Adapter& adapter : ListAdapters(/*include_down=*/true)) {
    own.insert(adapter.addresses.begin(), adapter.addresses.end());
  }
  ResolvedName resolved = {.address = addresses->front()};
  for (const std::string& address : *addresses) {
    resolved.local = resolved.local || own.contains(address) || address.starts_with("127.");
  }
  return resolved;
}

}  // namespace

int Socket::CallOnLoopback(int (*call)(Raw, const sockaddr*, socklen_t), int port) const {
  if (error_ != 0) return error_;
  sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(static_cast<uint16_t>(port))};
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  return call(raw_, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0 ? 0 : LastError();
}

std::string AddressText(const sockaddr* address) {
  if (address == nullptr) return "";
  const socklen_t size =
      address->sa_family == AF_INET6 ? sizeof(sockaddr_in6) : sizeof(sockaddr_in);
  std::array<char, NI_MAXHOST> text{};
  const int error =
      getnameinfo(address, size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  return error == 0 ? text.data() : "";
}

std::optional<int> FreeLoopbackPort() {
  const Socket socket;
  sockaddr_in address{};
  socklen_t size = sizeof address;
  if (socket.Bind(0) != 0 ||
      getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &size) != 0) {
    return std::nullopt;
  }
  return ntohs(address.sin_port);
}

absl::StatusOr<ResolvedName> ResolveName(const std::string& name, absl::Duration timeout) {
  return CallWithTimeout([name] { return Resolve(name); }, timeout)
      .value_or(absl::DeadlineExceededError("the name server did not answer in time"));
}

absl::StatusOr<std::unique_ptr<LoopbackClient>> LoopbackClient::Connect(int port,
                                                                        absl::Duration timeout) {
  auto client = std::make_unique<SocketClient>(MonotonicNow() + timeout);
  if (absl::Status status = client->Open(port); !status.ok()) return status;
  return client;
}

}  // namespace hangdog::platform
