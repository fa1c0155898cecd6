#include "client/platform/windows/winsock.h"
// After winsock2.h, and in this order.
#include <ws2tcpip.h>
// The rest.
#include <iphlpapi.h>

#include <array>
#include <span>

#include "client/platform/network.h"
#include "client/platform/system.h"
#include "client/platform/windows/process_list.h"

namespace hangdog::platform {
namespace {

template <typename Table>
std::optional<Pid> FindListenerIn(ULONG family, int port) {
  std::vector<std::byte> buffer;
  DWORD size = 4096;
  DWORD error = ERROR_INSUFFICIENT_BUFFER;
  while (error == ERROR_INSUFFICIENT_BUFFER) {
    buffer.resize(size);
    error =
        GetExtendedTcpTable(buffer.data(), &size, FALSE, family, TCP_TABLE_OWNER_PID_LISTENER, 0);
  }
  if (error != NO_ERROR) return std::nullopt;
  const auto* table = reinterpret_cast<const Table*>(buffer.data());
  for (const auto& row : std::span(&table->table[0], table->dwNumEntries)) {
    if (ntohs(static_cast<uint16_t>(row.dwLocalPort)) == port) return row.dwOwningPid;
  }
  return std::nullopt;
}

}  // namespace

std::vector<Connection> ListConnections(const std::vector<Pid>& pids) {
  const std::shared_ptr<const ProcessList> list = ListProcesses();
  std::vector<Connection> connections;
  for (const Pid pid : pids) {
    if (!list->contains(pid) || !list->at(pid).other_bytes) continue;
    connections.push_back({.id = static_cast<uint64_t>(pid),
                           .pid = pid,
                           .local_port = -1,
                           .remote_port = -1,
                           .bytes = *list->at(pid).other_bytes});
  }
  return connections;
}

bool CanListConnections(Pid /*pid*/) { return !UnderWine(); }

std::optional<Pid> FindListener(int port) {
  const std::optional<Pid> pid = FindListenerIn<MIB_TCPTABLE_OWNER_PID>(AF_INET, port);
  return pid ? pid : FindListenerIn<MIB_TCP6TABLE_OWNER_PID>(AF_INET6, port);
}

std::optional<int> FreeLoopbackPort() {
  const Socket probe;
  sockaddr_in address{};
  int size = sizeof address;
  if (probe.Bind(0) != 0 ||
      getsockname(probe.get(), reinterpret_cast<sockaddr*>(&address), &size) != 0) {
    return std::nullopt;
  }
  return ntohs(address.sin_port);
}

std::string HostName() {
  std::array<wchar_t, 256> name{};
  DWORD size = name.size();
  if (!GetComputerNameExW(ComputerNameDnsHostname, name.data(), &size)) return "localhost";
  return Narrow(name.data());
}

}  // namespace hangdog::platform
