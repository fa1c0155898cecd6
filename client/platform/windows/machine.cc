#include "client/platform/windows/winsock.h"
// After winsock2.h.
#include <ws2tcpip.h>

#include <array>
#include <cstdlib>
#include <set>

#include "client/platform/network.h"
#include "client/platform/system.h"
#include "client/platform/timeout.h"

namespace hangdog::platform {
namespace {

std::string AddressText(const sockaddr* address, size_t size) {
  std::array<char, NI_MAXHOST> text{};
  const int error = getnameinfo(address, static_cast<socklen_t>(size), text.data(), text.size(),
                                nullptr, 0, NI_NUMERICHOST);
  return error == 0 ? text.data() : "";
}

std::set<std::string> OwnAddresses() {
  std::set<std::string> addresses = {"0.0.0.0", "::", "::1"};
  for (const Adapter& adapter : ListAdapters()) {
    addresses.insert(adapter.addresses.begin(), adapter.addresses.end());
  }
  return addresses;
}

absl::StatusOr<ResolvedName> Resolve(const std::string& name) {
  StartWinsock();
  const ADDRINFOW hints = {.ai_socktype = SOCK_STREAM};
  ADDRINFOW* found = nullptr;
  if (const int error = GetAddrInfoW(Wide(name).c_str(), nullptr, &hints, &found); error != 0) {
    return error == EAI_AGAIN ? absl::UnavailableError("the name server gave no answer")
                              : absl::NotFoundError("no such host is known");
  }
  ResolvedName resolved = {.address = AddressText(found->ai_addr, found->ai_addrlen)};
  const std::set<std::string> own = OwnAddresses();
  for (const ADDRINFOW* one = found; one != nullptr; one = one->ai_next) {
    const std::string address = AddressText(one->ai_addr, one->ai_addrlen);
    resolved.local = resolved.local || own.contains(address) || address.starts_with("127.");
  }
  FreeAddrInfoW(found);
  return resolved;
}

}  // namespace

bool InContainer() {
  return RegGetValueW(HKEY_LOCAL_MACHINE, LR"(SYSTEM\CurrentControlSet\Control)", L"ContainerType",
                      RRF_RT_ANY, nullptr, nullptr, nullptr) == ERROR_SUCCESS;
}

std::optional<OpenFilesLimit> ReadOpenFilesLimit() { return std::nullopt; }

absl::Status TryBindingPort(int port) {
  // Windows lets loopback be bound beside a listener on all addresses.
  const int error = FindListener(port) ? WSAEADDRINUSE : Socket().Bind(port);
  return error == 0 ? absl::OkStatus() : OsError(error, "cannot bind it");
}

absl::StatusOr<ResolvedName> ResolveName(const std::string& name, absl::Duration timeout) {
  return CallWithTimeout([name] { return Resolve(name); }, timeout)
      .value_or(absl::DeadlineExceededError("the name server did not answer in time"));
}

void SetVariable(const std::string& name, const std::string& value) {
  // This sets the process's too.
  _wputenv(Wide(name + "=" + value).c_str());
}

void UnsetVariable(const std::string& name) {
  // The C runtime keeps a copy of its own.
  _putenv((name + "=").c_str());
  SetEnvironmentVariableW(Wide(name).c_str(), nullptr);
}

}  // namespace hangdog::platform
