// This host's network adapters.
#ifndef HANGDOG_CLIENT_PLATFORM_ADAPTERS_H_
#define HANGDOG_CLIENT_PLATFORM_ADAPTERS_H_

#include <string>
#include <vector>

namespace hangdog::platform {

struct Adapter {
  // As GLOO_SOCKET_IFNAME takes it: "eth0", "Ethernet 2".
  std::string name;
  // Its maker's name for it, where the OS has one.
  std::string description;
  bool loopback = false;
  // In the form that ResolveName gives.
  std::vector<std::string> addresses;
};

// Those that are up and have an address. None if the OS will not tell.
std::vector<Adapter> ListAdapters();

// The file that gives names their addresses.
std::string HostsFile();

}  // namespace hangdog::platform

#endif  // HANGDOG_CLIENT_PLATFORM_ADAPTERS_H_
