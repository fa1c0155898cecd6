#include "common/rpc/address.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "re2/re2.h"

namespace hangdog {

std::string HostPort::text() const {
  const std::string name = host.find(':') == std::string::npos ? host : "[" + host + "]";
  return port ? absl::StrCat(name, ":", *port) : name;
}

std::optional<HostPort> ParseHostPort(std::string_view text) {
  static const LazyRE2 kPattern = {
      R"((?:([\w.-]{1,253})|\[([[:xdigit:]]{0,4}:[\w:.%]{1,60})\])(?::(\d{1,5}))?)"};
  std::string name;
  std::string ipv6;
  std::string digits;
  if (!RE2::FullMatch(std::string(text), *kPattern, &name, &ipv6, &digits)) return std::nullopt;
  HostPort parsed = {.host = name + ipv6};
  if (int port = 0; absl::SimpleAtoi(digits, &port)) parsed.port = port;
  if (parsed.port > 65535) return std::nullopt;
  return parsed;
}

absl::StatusOr<HostPort> ParseAddress(std::string_view text) {
  const std::optional<HostPort> parsed = ParseHostPort(text);
  // A bare number is a port whose host was forgotten.
  if (parsed && parsed->host.find_first_not_of("0123456789") != std::string::npos) {
    return HostPort{parsed->host, parsed->port.value_or(kDefaultPort)};
  }
  return absl::InvalidArgumentError(
      absl::StrCat("'", std::string(text),
                   "' is no address; write HOST:PORT, such as node1:29600 or [::1]:29600"));
}

bool IsLoopback(std::string_view host) {
  static const LazyRE2 kPattern = {
      R"((?i)localhost|::1|\[::1\]|127(\.(25[0-5]|2[0-4]\d|1?\d?\d)){3})"};
  return RE2::FullMatch(std::string(host), *kPattern);
}

}  // namespace hangdog
