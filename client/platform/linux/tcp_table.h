// The kernel's table of TCP sockets.
#ifndef HANGDOG_CLIENT_PLATFORM_LINUX_TCP_TABLE_H_
#define HANGDOG_CLIENT_PLATFORM_LINUX_TCP_TABLE_H_

#include <cstdint>
#include <string>
#include <vector>

namespace hangdog::platform {

struct TcpSocket {
  uint64_t inode = 0;
  int local_port = 0;
  int remote_port = 0;
  // "10.0.0.2" or "[fd00::2]".
  std::string remote_host;
  uint64_t bytes = 0;
};

enum class TcpRole : uint8_t { kListening, kConnected };

// Those of this network namespace, IPv4 and IPv6. A socket that is still connecting counts as
// connected.
std::vector<TcpSocket> ListTcpSockets(TcpRole role);

// False where the kernel does not answer, as under gVisor.
bool CanListTcpSockets();

}  // namespace hangdog::platform

#endif  // HANGDOG_CLIENT_PLATFORM_LINUX_TCP_TABLE_H_
