#include "proto/address.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "re2/re2.h"

namespace hangdog {

std::string Address::text() const { return absl::StrCat(host, ":", port); }

absl::StatusOr<Address> ParseAddress(std::string_view text) {
  static const LazyRE2 kPattern = {R"(([\w.-]{1,253}|\[[\w:.%]{2,64}\])(?::(\d{1,5}))?)"};
  const std::string whole(text);
  Address address{.port = kDefaultPort};
  std::string port;
  // A bare number is a port whose host was forgotten.
  if (RE2::FullMatch(whole, *kPattern, &address.host, &port) &&
      address.host.find_first_not_of("0123456789") != std::string::npos &&
      (port.empty() || absl::SimpleAtoi(port, &address.port)) && address.port <= 65535) {
    return address;
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "'", whole, "' is no address; write HOST:PORT, such as node1:29600 or [::1]:29600"));
}

bool IsLoopback(std::string_view host) {
  static const LazyRE2 kPattern = {
      R"((?i)localhost|::1|\[::1\]|127(\.(25[0-5]|2[0-4]\d|1?\d?\d)){3})"};
  return RE2::FullMatch(std::string(host), *kPattern);
}

}  // namespace hangdog
