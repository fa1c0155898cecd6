#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>

#include <algorithm>
#include <array>

#include "client/platform/network.h"

namespace hangdog::platform {

std::vector<Adapter> ListAdapters() {
  std::vector<Adapter> adapters;
  ifaddrs* entries = nullptr;
  if (getifaddrs(&entries) != 0) return adapters;
  for (const ifaddrs* entry = entries; entry != nullptr; entry = entry->ifa_next) {
    std::array<char, NI_MAXHOST> address{};
    // getnameinfo refuses the entries that hold no IP address.
    if ((entry->ifa_flags & IFF_UP) == 0 || entry->ifa_addr == nullptr ||
        getnameinfo(entry->ifa_addr, sizeof(sockaddr_in6), address.data(), address.size(), nullptr,
                    0, NI_NUMERICHOST) != 0) {
      continue;
    }
    auto adapter = std::ranges::find(adapters, entry->ifa_name, &Adapter::name);
    if (adapter == adapters.end()) {
      adapter = adapters.insert(
          adapter, {.name = entry->ifa_name, .loopback = (entry->ifa_flags & IFF_LOOPBACK) != 0});
    }
    adapter->addresses.emplace_back(address.data());
  }
  freeifaddrs(entries);
  return adapters;
}

std::string HostsFile() { return "/etc/hosts"; }

}  // namespace hangdog::platform
