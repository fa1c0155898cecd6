#include "client/platform/network.h"

#include <fcntl.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <map>

#include "client/platform/linux/posix.h"
#include "client/platform/linux/procfs.h"
#include "client/platform/linux/tcp_table.h"
#include "client/platform/socket.h"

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

Socket::Socket() : raw_(AboveStandardStreams(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0))) {
  if (raw_ < 0) error_ = errno;
}

Socket::~Socket() { close(raw_); }

void Socket::SetNonBlocking() const { fcntl(raw_, F_SETFL, O_NONBLOCK); }

bool Socket::Await(bool writing, absl::Duration timeout) const {
  return Poll(raw_, writing ? POLLOUT : POLLIN, timeout);
}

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
  return CanListTcpSockets() && fs::read_symlink(procfs::Path(pid, "ns/net"), unreadable) ==
                                    fs::read_symlink("/proc/self/ns/net", unreadable);
}

std::optional<Pid> FindListener(int port) {
  for (const TcpSocket& socket : ListTcpSockets(TcpRole::kListening)) {
    if (socket.local_port == port) return SocketOwners(procfs::ListNumbers("/proc"))[socket.inode];
  }
  return std::nullopt;
}

std::string HostName() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  return gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "localhost";
}

absl::Status TryBindingPort(int port) {
  const Socket socket;
  // As torch does, so that the closed connections of an earlier run are no obstacle.
  const int on = 1;
  setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  const int error = socket.Bind(port);
  return error == 0 ? absl::OkStatus() : OsError(error, "cannot bind it");
}

absl::StatusOr<std::vector<std::string>> LookUpAddresses(const std::string& name) {
  const addrinfo hints = {.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(name.c_str(), nullptr, &hints, &found); error != 0) {
    return error == EAI_AGAIN ? absl::UnavailableError(gai_strerror(error))
                              : absl::NotFoundError(gai_strerror(error));
  }
  std::vector<std::string> addresses;
  for (const addrinfo* one = found; one != nullptr; one = one->ai_next) {
    addresses.push_back(AddressText(one->ai_addr));
  }
  freeaddrinfo(found);
  return addresses;
}

std::vector<Adapter> ListAdapters(bool include_down) {
  std::vector<Adapter> adapters;
  ifaddrs* entries = nullptr;
  if (getifaddrs(&entries) != 0) return adapters;
  for (const ifaddrs* entry = entries; entry != nullptr; entry = entry->ifa_next) {
    std::string address = AddressText(entry->ifa_addr);
    if (address.empty() || (!include_down && (entry->ifa_flags & IFF_UP) == 0)) continue;
    auto adapter = std::ranges::find(adapters, entry->ifa_name, &Adapter::name);
    if (adapter == adapters.end()) {
      adapter = adapters.insert(
          adapter, {.name = entry->ifa_name, .loopback = (entry->ifa_flags & IFF_LOOPBACK) != 0});
    }
    adapter->addresses.push_back(std::move(address));
  }
  freeifaddrs(entries);
  return adapters;
}

std::string HostsFile() { return "/etc/hosts"; }

}  // namespace hangdog::platform
