#include "server/http/url.h"

#include <bitset>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "re2/re2.h"
#include "server/http/httplib.h"

namespace hangdog::http {
namespace {

// In the digits 0 and 1. Empty unless `text` is an IP address.
std::string BitsOf(const std::string& text) {
  const bool is_v6 = absl::StrContains(text, ':');
  std::string bytes(is_v6 ? 16 : 4, '\0');
  if (inet_pton(is_v6 ? AF_INET6 : AF_INET, text.c_str(), bytes.data()) != 1) return "";
  std::string bits;
  for (const unsigned char byte : bytes) bits += std::bitset<8>(byte).to_string();
  return bits;
}

// `entry` is "*", an address, a network such as 10.0.0.0/8, or a domain, perhaps with a port.
bool Covers(std::string entry, const Url& url) {
  if (entry == "*") return true;
  const std::string& host = url.address.host;
  const std::pair<std::string, std::string> parts = absl::StrSplit(entry, absl::MaxSplits('/', 1));
  if (const std::string network = BitsOf(parts.first); !network.empty()) {
    const std::string bits = BitsOf(host);
    size_t length = network.size();
    if (!parts.second.empty() && !absl::SimpleAtoi(parts.second, &length)) return false;
    return bits.size() == network.size() && length <= bits.size() &&
           bits.starts_with(network.substr(0, length));
  }
  entry.erase(0, entry.find_first_not_of("*."));
  const std::optional<HostPort> name = ParseHostPort(entry);
  return name && name->port.value_or(url.port()) == url.port() &&
         (host == name->host || host.ends_with("." + name->host));
}

}  // namespace

std::optional<Url> ParseUrl(std::string_view text) {
  static const LazyRE2 kUrl = {R"((?i)http(s?)://(?:([^/?#\s]*)@)?([^/?#]+)([!"$-~]*)(?:#.*)?)"};
  std::string secure;
  std::string credentials;
  std::string authority;
  std::string target;
  if (!RE2::FullMatch(std::string(text), *kUrl, &secure, &credentials, &authority, &target)) {
    return std::nullopt;
  }
  std::optional<HostPort> address = ParseHostPort(absl::AsciiStrToLower(authority));
  if (!address || address->port == 0) return std::nullopt;
  if (!target.empty() && target[0] != '/' && target[0] != '?') return std::nullopt;
  return Url{.tls = !secure.empty(),
             .credentials = Unescaped(credentials),
             .address = *std::move(address),
             .target = target.starts_with('/') ? target : "/" + target};
}

std::string Unescaped(const std::string& text) { return httplib::decode_path_component(text); }

std::string QueryValue(const std::string& query, const std::string& name) {
  httplib::Request request;
  httplib::detail::parse_query_text(query, request.params);
  return request.get_param_value(name);
}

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
