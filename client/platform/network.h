// What the OS knows of this host's TCP sockets.
#ifndef HANGDOG_CLIENT_PLATFORM_NETWORK_H_
#define HANGDOG_CLIENT_PLATFORM_NETWORK_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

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

}  // namespace hangdog::platform

#endif  // HANGDOG_CLIENT_PLATFORM_NETWORK_H_
