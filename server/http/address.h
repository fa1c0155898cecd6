// Addresses and URLs, as users write them.
#ifndef HANGDOG_SERVER_HTTP_ADDRESS_H_
#define HANGDOG_SERVER_HTTP_ADDRESS_H_

#include <optional>
#include <string>
#include <string_view>

namespace hangdog::http {

struct Address {
  // In lower case. An IPv6 address has no brackets.
  std::string host;
  std::optional<int> port;
};

// "node1", "node1:80" or "[::1]:80".
std::optional<Address> ParseAddress(std::string_view text);

// What ParseAddress reads.
std::string AddressText(const Address& address);

struct Url {
  bool tls = false;
  // "user:password", with its escapes undone, or empty.
  std::string credentials;
  Address address;
  // The path and the query.
  std::string target;
};

// An http:// or https:// URL.
std::optional<Url> ParseUrl(std::string_view text);

// Undoes each %XX.
std::string Unescaped(std::string_view text);

// The value of `name` in "a=1&b=2", or empty.
std::string QueryValue(std::string_view query, std::string_view name);

}  // namespace hangdog::http

#endif  // HANGDOG_SERVER_HTTP_ADDRESS_H_
