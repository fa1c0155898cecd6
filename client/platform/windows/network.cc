#include "client/platform/network.h"

#include <array>
#include <span>

#include "client/platform/socket.h"
#include "client/platform/windows/process_list.h"
#include "client/platform/windows/win32.h"

namespace hangdog::platform {
namespace {

void StartWinsock() {
  [[maybe_unused]] static const int kStarted = [] {
    WSADATA data{};
    return WSAStartup(MAKEWORD(2, 2), &data);
  }();
}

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

Adapter DescribeAdapter(const IP_ADAPTER_ADDRESSES& entry) {
  Adapter adapter = {.name = Narrow(entry.FriendlyName),
                     .description = Narrow(entry.Description),
                     .loopback = entry.IfType == IF_TYPE_SOFTWARE_LOOPBACK};
  for (const auto* one = entry.FirstUnicastAddress; one != nullptr; one = one->Next) {
    std::string address = AddressText(one->Address.lpSockaddr);
    if (!address.empty()) adapter.addresses.push_back(std::move(address));
  }
  return adapter;
}

}  // namespace

Socket::Socket() {
  StartWinsock();
  raw_ = WSASocketW(AF_INET, SOCK_STREAM, 0, nullptr, 0,
                    WSA_FLAG_OVERLAPPED | WSA_FLAG_NO_HANDLE_INHERIT);
  if (raw_ == INVALID_SOCKET) error_ = LastError();
}

Socket::~Socket() { closesocket(raw_); }

void Socket::SetNonBlocking() const {
  u_long on = 1;
  ioctlsocket(raw_, FIONBIO, &on);
}

// With select, since WSAPoll misses a refused connection on some versions of Windows.
bool Socket::Await(bool writing, absl::Duration timeout) const {
  fd_set wanted = {.fd_count = 1, .fd_array = {raw_}};
  fd_set failed = wanted;
  timeval limit = absl::ToTimeval(timeout);
  return select(0, writing ? nullptr : &wanted, writing ? &wanted : nullptr, &failed, &limit) != 0;
}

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

std::string HostName() {
  std::array<wchar_t, 256> name{};
  DWORD size = name.size();
  if (!GetComputerNameExW(ComputerNameDnsHostname, name.data(), &size)) return "localhost";
  return Narrow(name.data());
}

absl::Status TryBindingPort(int port) {
  // Windows lets loopback be bound beside a listener on all addresses.
  const int error = FindListener(port) ? WSAEADDRINUSE : Socket().Bind(port);
  return error == 0 ? absl::OkStatus() : OsError(error, "cannot bind it");
}

absl::StatusOr<std::vector<std::string>> LookUpAddresses(const std::string& name) {
  StartWinsock();
  const ADDRINFOW hints = {.ai_socktype = SOCK_STREAM};
  ADDRINFOW* found = nullptr;
  if (const int error = GetAddrInfoW(Wide(name).c_str(), nullptr, &hints, &found); error != 0) {
    return error == EAI_AGAIN ? absl::UnavailableError("the name server gave no answer")
                              : absl::NotFoundError("no such host is known");
  }
  std::vector<std::string> addresses;
  for (const ADDRINFOW* one = found; one != nullptr; one = one->ai_next) {
    addresses.push_back(AddressText(one->ai_addr));
  }
  FreeAddrInfoW(found);
  return addresses;
}

std::vector<Adapter> ListAdapters(bool /*include_down*/) {
  constexpr ULONG kFlags =
      GAA_FLAG_SKIP_ANYCAST | GAA_FLAG_SKIP_MULTICAST | GAA_FLAG_SKIP_DNS_SERVER;
  std::vector<IP_ADAPTER_ADDRESSES> buffer;
  ULONG size = 0;
  ULONG error = ERROR_BUFFER_OVERFLOW;
  // An adapter can come up between the call that gives the size and the next.
  for (int attempt = 0; attempt < 4 && error == ERROR_BUFFER_OVERFLOW; ++attempt) {
    buffer.resize((size / sizeof buffer[0]) + 1);
    error = GetAdaptersAddresses(AF_UNSPEC, kFlags, nullptr, buffer.data(), &size);
  }
  std::vector<Adapter> adapters;
  if (error != NO_ERROR) return adapters;
  StartWinsock();
  for (const auto* entry = buffer.data(); entry != nullptr; entry = entry->Next) {
    if (entry->OperStatus == IfOperStatusUp && entry->FirstUnicastAddress != nullptr) {
      adapters.push_back(DescribeAdapter(*entry));
    }
  }
  return adapters;
}

std::string HostsFile() {
  return GetVariable("SystemRoot").value_or(R"(C:\Windows)") + R"(\System32\drivers\etc\hosts)";
}

}  // namespace hangdog::platform
