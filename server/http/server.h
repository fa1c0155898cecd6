// An HTTP/1.1 server. A slow or silent client costs a socket for a few seconds, and never a thread.
#ifndef HANGDOG_SERVER_HTTP_SERVER_H_
#define HANGDOG_SERVER_HTTP_SERVER_H_

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "common/rpc/address.h"
#include "server/http/message.h"

namespace hangdog::http {

struct ServerOptions {
  // Port 0 picks a free one.
  HostPort listen;
  bool loopback_only = true;
  // In PEM. With neither, the server speaks plain HTTP.
  std::string certificate;
  std::string key;
  // If set, a client must show a certificate that this signed.
  std::string client_ca;
  // With a certificate, a request without TLS is refused, unless this is set and it comes from
  // loopback.
  bool plain_on_loopback = false;
};

class Server {
 public:
  // Called from up to four threads at once.
  using Handler = std::function<Response(const Request&)>;

  // PERMISSION_DENIED: `loopback_only` is set, and the address is not loopback.
  // INVALID_ARGUMENT: the certificates or the key cannot be used.
  // UNAVAILABLE: the address cannot be had.
  static absl::StatusOr<std::unique_ptr<Server>> Start(const ServerOptions& options,
                                                       Handler handler);

  // Waits for the handlers that are running.
  virtual ~Server() = default;

  virtual int port() const = 0;
};

}  // namespace hangdog::http

#endif  // HANGDOG_SERVER_HTTP_SERVER_H_
