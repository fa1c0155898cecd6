// Sends one POST request with JSON, over http or https.
#ifndef HANGDOG_SERVER_HTTP_POST_H_
#define HANGDOG_SERVER_HTTP_POST_H_

#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "server/http/url.h"

namespace hangdog::http {

struct PostRequest {
  // A user and password in it are sent as basic authentication.
  Url url;
  std::string body;
  // For all of it, from the name's look-up to the answer's header.
  absl::Duration timeout = absl::Seconds(10);
  // For https it only makes a tunnel, and sees neither the path nor the body.
  std::optional<Url> proxy;
};

// Blocks. It trusts the system's certificates and those in SSL_CERT_FILE, and follows no
// redirect. A URL's path is often a secret, so the errors name only the host.
// OK: the answer is 2xx.
// UNAVAILABLE: another try may work. `retry_after` is set to when the answer says, or to zero.
// FAILED_PRECONDITION: the request was refused, or the server's certificate is not trusted.
absl::Status Post(const PostRequest& request, absl::Duration* retry_after = nullptr);

}  // namespace hangdog::http

#endif  // HANGDOG_SERVER_HTTP_POST_H_
