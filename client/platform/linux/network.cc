#include "client/platform/network.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <filesystem>
#include <map>

#include "client/platform/linux/posix.h"
#include "client/platform/linux/procfs.h"
#include "client/platform/linux/tcp_table.h"

namespace hangdog::platform {
namespace {

// By inode. A socket that several of `pids` hold, as after a fork, goes to the first.
std::map<uint64_t, Pid> SocketOwners(const std::vector<Pid>& pids) {
  std::map<uint64_t, Pid> owners;
  for (const Pid pid : pids) {
    for (const int fd : procfs::ListNumbers(procfs::Path(pid, "fd"))) {
      if (const auto inode = procfs::SocketInode(procfs::DescriptorTarget(pid, fd))) {
        owners.emplace(*inode, pid);
      }
    }
  }
  return owners;
}

}  // namespace

std::vector<Connection> ListConnections(const std::vector<Pid>& pids) {
  const std::map<uint64_t, Pid> owners = SocketOwners(pids);
  std::vector<Connection> connections;
  if (owners.empty()) return connections;
  for (const TcpSocket& socket : ListTcpSockets(TcpRole::kConnected)) {
    const auto owner = owners.find(socket.inode);
    if (owner == owners.end()) continue;
    connections.push_back({.id = socket.inode,
                           .pid = owner->second,
                           .local_port = socket.local_port,
                           .remote_port = socket.remote_port,
                           .bytes = socket.bytes});
  }
  return connections;
}

bool CanListConnections(Pid pid) {
  std::error_code unreadable;
  return CanListTcpSockets() &&
         std::filesystem::read_symlink(procfs::Path(pid, "ns/net"), unreadable) ==
             std::filesystem::read_symlink("/proc/self/ns/net", unreadable);
}

std::optional<Pid> FindListener(int port) {
  for (const TcpSocket& socket : ListTcpSockets(TcpRole::kListening)) {
    if (socket.local_port == port) return SocketOwners(procfs::ListNumbers("/proc"))[socket.inode];
  }
  return std::nullopt;
}

std::optional<int> FreeLoopbackPort() {
  const Descriptor probe(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {.s_addr = htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (bind(probe.get(), generic, size) != 0 || getsockname(probe.get(), generic, &size) != 0) {
    return std::nullopt;
  }
  return ntohs(address.sin_port);
}

std::string HostName() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  return gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "localhost";
}

}  // namespace hangdog::platform
