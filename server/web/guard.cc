#include "server/web/guard.h"

#include <optional>

#include "absl/strings/match.h"
#include "proto/address.h"
#include "proto/token.h"

namespace hangdog::web {
namespace {

bool FromAnotherSite(const http::Request& request) {
  const std::string origin = request.Header("origin");
  const std::string host = request.Header("host");
  // Either scheme, since a proxy in front may be the one that speaks TLS.
  if (request.headers.contains("origin") && !absl::EqualsIgnoreCase(origin, "http://" + host) &&
      !absl::EqualsIgnoreCase(origin, "https://" + host)) {
    return true;
  }
  // A browser sends no Origin for an image or a script, but it does send this.
  const std::string site = request.Header("sec-fetch-site");
  if (site.empty() || site == "same-origin" || site == "none") return false;
  const bool follows_link = request.method == "GET" && request.path == "/" &&
                            request.Header("sec-fetch-dest") == "document";
  return !follows_link;
}

}  // namespace

Entry CheckEntry(const http::Request& request, const std::string& token) {
  const std::optional<HostPort> asked = ParseHostPort(request.Header("host"));
  if (!asked) return Entry::kForeignHost;
  // Any port will do, for the sake of ssh tunnels. With a token any name will, because a browser
  // never sends the token by itself.
  if (token.empty() && !IsLoopback(asked->host)) return Entry::kForeignHost;
  if (FromAnotherSite(request)) return Entry::kForeignSite;
  const bool allowed = token.empty() || CarriesToken(request.Header("authorization"), token);
  return allowed ? Entry::kAllowed : Entry::kNoToken;
}

}  // namespace hangdog::web
