#include "server/web/guard.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "common/rpc/token.h"
#include "server/http/url.h"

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

Entry CheckEntry(const http::Request& request, const std::vector<std::string>& keys) {
  if (FromAnotherSite(request)) return Entry::kForeignSite;
  const std::string in_query = AuthorizationWith(http::QueryValue(request.query, "key"));
  const auto is_brought = [&](const std::string& key) {
    return CarriesToken(request.Header("authorization"), key) || CarriesToken(in_query, key);
  };
  return std::ranges::any_of(keys, is_brought) ? Entry::kAllowed : Entry::kNoKey;
}

}  // namespace hangdog::web
