// This host's adapters, names and TCP sockets.
#ifndef HANGDOG_CLIENT_PLATFORM_NETWORK_H_
#define HANGDOG_CLIENT_PLATFORM_NETWORK_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/platform/process.h"

namespace hangdog::platform {

struct Connection {
  // Stays the same for the life of the socket.
  uint64_t id = 0;
  Pid pid = 0;
  int local_port = 0;
  int remote_port = 0;
  // Received, plus sent and acknowledged: a retransmission into a cut link does not count.
  uint64_t bytes = 0;
};

// The open TCP connections of these processes. Windows counts a connection's bytes only for an
// administrator, so there each process has one entry for all of its traffic, with ports of -1.
std::vector<Connection> ListConnections(const std::vector<Pid>& pids);

// Whether that would list those of `pid`, which it does not from another network namespace.
bool CanListConnections(Pid pid);

// The process that listens on `port`: nothing if none does, 0 if it is another user's.
std::optional<Pid> FindListener(int port);

// A port of 127.0.0.1 that nobody uses at this instant. It is not reserved.
std::optional<int> FreeLoopbackPort();

std::string HostName();

// Binds `port` on loopback for an instant, without listening. That fails as well if somebody
// listens on all addresses.
absl::Status TryBindingPort(int port);

struct ResolvedName {
  std::string address;
  // One of its addresses is this machine's.
  bool local = false;
};

// DEADLINE_EXCEEDED or UNAVAILABLE if there was no answer, NOT_FOUND if the answer was no.
absl::StatusOr<ResolvedName> ResolveName(const std::string& name, absl::Duration timeout);

struct Adapter {
  // As GLOO_SOCKET_IFNAME takes it: "eth0", "Ethernet 2".
  std::string name;
  // Its maker's name for it, where the OS has one.
  std::string description;
  bool loopback = false;
  // In the form that ResolveName gives.
  std::vector<std::string> addresses;
};

// Those that are up and have an address. None if the OS will not tell. Only on Linux does one that
// is down keep its addresses, so only there can it be included.
std::vector<Adapter> ListAdapters(bool include_down = false);

// The file that gives names their addresses.
std::string HostsFile();

// A TCP client that can reach nothing but this host.
class LoopbackClient {
 public:
  // Connects to 127.0.0.1. `timeout` is for this call and all later ones together; past it, they
  // give DEADLINE_EXCEEDED. NOT_FOUND if nobody listens.
  static absl::StatusOr<std::unique_ptr<LoopbackClient>> Connect(int port, absl::Duration timeout);
  virtual ~LoopbackClient() = default;

  // Raises no signal.
  virtual absl::Status Send(std::string_view bytes) = 0;
  // Some more bytes; none once the server has closed.
  virtual absl::StatusOr<std::string> Receive() = 0;
};

}  // namespace hangdog::platform

#endif  // HANGDOG_CLIENT_PLATFORM_NETWORK_H_
