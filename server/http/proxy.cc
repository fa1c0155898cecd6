#include "server/http/proxy.h"

// Boost 1.74 forgets to include <utility>.
#include <utility>

// The rest.
#include <boost/asio/ip/address.hpp>
#include <cstddef>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace hangdog::http {
namespace {

// Empty unless `text` is an IP address.
std::vector<bool> BitsOf(const std::string& text) {
  boost::system::error_code error;
  const boost::asio::ip::address address = boost::asio::ip::make_address(text, error);
  std::vector<bool> bits;
  const auto add = [&](const auto& bytes) {
    for (const unsigned char byte : bytes) {
      for (int bit = 7; bit >= 0; --bit) bits.push_back(((byte >> bit) & 1) != 0);
    }
  };
  if (!error && address.is_v4()) add(address.to_v4().to_bytes());
  if (!error && address.is_v6()) add(address.to_v6().to_bytes());
  return bits;
}

// `entry` is "*", an address, a network such as 10.0.0.0/8, or a domain, perhaps with a port.
bool Covers(std::string entry, const Url& url) {
  if (entry == "*") return true;
  const std::string& host = url.address.host;
  const std::pair<std::string, std::string> parts = absl::StrSplit(entry, absl::MaxSplits('/', 1));
  if (std::vector<bool> network = BitsOf(parts.first); !network.empty()) {
    std::vector<bool> bits = BitsOf(host);
    size_t length = network.size();
    if (!parts.second.empty() && !absl::SimpleAtoi(parts.second, &length)) return false;
    if (bits.size() != network.size() || length > bits.size()) return false;
    bits.resize(length);
    network.resize(length);
    return bits == network;
  }
  entry.erase(0, entry.find_first_not_of("*."));
  const std::optional<HostPort> name = ParseHostPort(entry);
  return name && name->port.value_or(url.port()) == url.port() &&
         (host == name->host || host.ends_with("." + name->host));
}

}  // namespace

absl::StatusOr<std::optional<Url>> ProxyFor(const Url& url, const Variables& variables) {
  const auto read = [&](const std::string& name) {
    return variables(name).value_or(variables(absl::AsciiStrToUpper(name)).value_or(""));
  };
  const std::string name = url.tls ? "https_proxy" : "http_proxy";
  const std::string value = read(name);
  if (value.empty() || IsLoopback(url.address.host)) return std::nullopt;
  const std::vector<std::string> exceptions = absl::StrSplit(
      absl::AsciiStrToLower(read("no_proxy")), absl::ByAnyChar(", "), absl::SkipEmpty());
  for (const std::string& entry : exceptions) {
    if (Covers(entry, url)) return std::nullopt;
  }
  std::optional<Url> proxy = ParseUrl(absl::StrContains(value, "://") ? value : "http://" + value);
  if (proxy && !proxy->tls) return proxy;
  return absl::FailedPreconditionError(absl::StrCat(
      name, " is not a proxy that hangdog can use; set it to http://HOST:PORT, or add ",
      url.address.host, " to no_proxy"));
}

}  // namespace hangdog::http
