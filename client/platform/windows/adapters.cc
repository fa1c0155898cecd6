#include "client/platform/windows/winsock.h"
// After winsock2.h, and in this order.
#include <ws2tcpip.h>
// The rest.
#include <iphlpapi.h>

#include <array>

#include "client/platform/network.h"
#include "client/platform/subprocess.h"
#include "client/platform/windows/win32.h"

namespace hangdog::platform {
namespace {

Adapter Describe(const IP_ADAPTER_ADDRESSES& entry) {
  Adapter adapter = {.name = Narrow(entry.FriendlyName),
                     .description = Narrow(entry.Description),
                     .loopback = entry.IfType == IF_TYPE_SOFTWARE_LOOPBACK};
  for (const auto* one = entry.FirstUnicastAddress; one != nullptr; one = one->Next) {
    std::array<char, NI_MAXHOST> text{};
    if (getnameinfo(one->Address.lpSockaddr, one->Address.iSockaddrLength, text.data(), text.size(),
                    nullptr, 0, NI_NUMERICHOST) == 0) {
      adapter.addresses.emplace_back(text.data());
    }
  }
  return adapter;
}

}  // namespace

std::vector<Adapter> ListAdapters() {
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
      adapters.push_back(Describe(*entry));
    }
  }
  return adapters;
}

std::string HostsFile() {
  return GetVariable("SystemRoot").value_or(R"(C:\Windows)") + R"(\System32\drivers\etc\hosts)";
}

}  // namespace hangdog::platform
