// HOST:PORT, as users write it.
#ifndef HANGDOG_COMMON_RPC_ADDRESS_H_
#define HANGDOG_COMMON_RPC_ADDRESS_H_

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace hangdog {

inline constexpr int kDefaultPort = 29600;
inline constexpr char kDefaultAddress[] = "127.0.0.1:29600";

struct HostPort {
  // An IPv6 address has no brackets.
  std::string host;
  std::optional<int> port;

  // What ParseHostPort reads.
  std::string text() const;
};

// "node1", "node1:80" or "[::1]:80".
std::optional<HostPort> ParseHostPort(std::string_view text);

// A coordinator's address. The port is always set: it may be 0, and is kDefaultPort if left out.
absl::StatusOr<HostPort> ParseAddress(std::string_view text);

// Whether `host` names this machine alone, whatever a name server says.
bool IsLoopback(std::string_view host);

}  // namespace hangdog

#endif  // HANGDOG_COMMON_RPC_ADDRESS_H_
