// URLs, their queries, and the proxies that they are reached through.
#ifndef HANGDOG_SERVER_HTTP_URL_H_
#define HANGDOG_SERVER_HTTP_URL_H_

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "common/rpc/address.h"

namespace hangdog::http {

struct Url {
  bool tls = false;
  // "user:password", with its escapes undone, or empty.
  std::string credentials;
  // Its host is in lower case.
  HostPort address;
  // The path and the query.
  std::string target;

  int port() const { return address.port.value_or(tls ? 443 : 80); }
};

// An http:// or https:// URL.
std::optional<Url> ParseUrl(std::string_view text);

// Undoes each %XX.
std::string Unescaped(const std::string& text);

// The value of `name` in "a=1&b=2", or empty.
std::string QueryValue(const std::string& query, const std::string& name);

// Nothing for a variable that is unset or empty.
using Variables = std::function<std::optional<std::string>(const std::string& name)>;

// Reads https_proxy or http_proxy, and no_proxy, each first in lower case and then in upper.
// Nothing means no proxy, as is always so for loopback. The error never shows the variable's value.
absl::StatusOr<std::optional<Url>> ProxyFor(const Url& url, const Variables& variables);

}  // namespace hangdog::http

#endif  // HANGDOG_SERVER_HTTP_URL_H_
