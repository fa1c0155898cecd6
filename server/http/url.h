// URLs and their queries.
#ifndef HANGDOG_SERVER_HTTP_URL_H_
#define HANGDOG_SERVER_HTTP_URL_H_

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
std::string Unescaped(std::string_view text);

// The value of `name` in "a=1&b=2", or empty.
std::string QueryValue(std::string_view query, std::string_view name);

}  // namespace hangdog::http

#endif  // HANGDOG_SERVER_HTTP_URL_H_
