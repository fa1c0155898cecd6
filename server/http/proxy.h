// Which proxy the usual variables name for a URL.
#ifndef HANGDOG_SERVER_HTTP_PROXY_H_
#define HANGDOG_SERVER_HTTP_PROXY_H_

#include <functional>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "server/http/url.h"

namespace hangdog::http {

// Nothing for a variable that is unset or empty.
using Variables = std::function<std::optional<std::string>(const std::string& name)>;

// Reads https_proxy or http_proxy, and no_proxy, each first in lower case and then in upper.
// Nothing means no proxy, as is always so for loopback. The error never shows the variable's value.
absl::StatusOr<std::optional<Url>> ProxyFor(const Url& url, const Variables& variables);

}  // namespace hangdog::http

#endif  // HANGDOG_SERVER_HTTP_PROXY_H_
