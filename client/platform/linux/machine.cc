#include <ifaddrs.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <set>

#include "absl/strings/match.h"
#include "client/platform/linux/posix.h"
#include "client/platform/network.h"
#include "client/platform/subprocess.h"
#include "client/platform/system.h"
#include "client/platform/timeout.h"

namespace hangdog::platform {
namespace {

// Empty for what is not an IP address.
std::string AddressText(const sockaddr* address) {
  if (address == nullptr) return "";
  const socklen_t size =
      address->sa_family == AF_INET6 ? sizeof(sockaddr_in6) : sizeof(sockaddr_in);
  std::array<char, NI_MAXHOST> text{};
  const int error =
      getnameinfo(address, size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  return error == 0 ? text.data() : "";
}

std::set<std::string> OwnAddresses() {
  std::set<std::string> addresses = {"0.0.0.0", "::", "::1"};
  ifaddrs* interfaces = nullptr;
  if (getifaddrs(&interfaces) != 0) return addresses;
  for (const ifaddrs* one = interfaces; one != nullptr; one = one->ifa_next) {
    addresses.insert(AddressText(one->ifa_addr));
  }
  freeifaddrs(interfaces);
  return addresses;
}

absl::StatusOr<ResolvedName> Resolve(const std::string& name) {
  const addrinfo hints = {.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(name.c_str(), nullptr, &hints, &found); error != 0) {
    return error == EAI_AGAIN ? absl::UnavailableError(gai_strerror(error))
                              : absl::NotFoundError(gai_strerror(error));
  }
  ResolvedName resolved = {.address = AddressText(found->ai_addr)};
  const std::set<std::string> own = OwnAddresses();
  for (const addrinfo* one = found; one != nullptr; one = one->ai_next) {
    const std::string address = AddressText(one->ai_addr);
    resolved.local = resolved.local || own.contains(address) || absl::StartsWith(address, "127.");
  }
  freeaddrinfo(found);
  return resolved;
}

}  // namespace

bool InContainer() {
  return access("/.dockerenv", F_OK) == 0 || access("/run/.containerenv", F_OK) == 0 ||
         GetVariable("KUBERNETES_SERVICE_HOST") || GetVariable("container");
}

std::optional<OpenFilesLimit> ReadOpenFilesLimit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return std::nullopt;
  return OpenFilesLimit{.current = limit.rlim_cur, .ceiling = limit.rlim_max};
}

absl::Status TryBindingPort(int port) {
  const Descriptor probe(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!probe.is_open()) return OsError(errno, "cannot make a socket");
  // As torch does, so that the closed connections of an earlier run are no obstacle.
  const int on = 1;
  setsockopt(probe.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  const sockaddr_in address = {.sin_family = AF_INET,
                               .sin_port = htons(static_cast<uint16_t>(port)),
                               .sin_addr = {.s_addr = htonl(INADDR_LOOPBACK)}};
  if (bind(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    return OsError(errno, "cannot bind it");
  }
  return absl::OkStatus();
}

absl::StatusOr<ResolvedName> ResolveName(const std::string& name, absl::Duration timeout) {
  return CallWithTimeout([name] { return Resolve(name); }, timeout)
      .value_or(absl::DeadlineExceededError("the name server did not answer in time"));
}

void SetVariable(const std::string& name, const std::string& value) {
  setenv(name.c_str(), value.c_str(), 1);
}

void UnsetVariable(const std::string& name) { unsetenv(name.c_str()); }

}  // namespace hangdog::platform
