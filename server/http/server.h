// An HTTP/1.1 server that slow or silent clients cannot lock others out of.
#ifndef HANGDOG_SERVER_HTTP_SERVER_H_
#define HANGDOG_SERVER_HTTP_SERVER_H_

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "common/rpc/address.h"

namespace hangdog::http {

struct Request {
  // HEAD arrives as GET, and the server leaves the body out.
  std::string method;
  std::string path;
  // What follows the question mark.
  std::string query;
  // The names are in lower case. The values are Unescaped, and joined by commas if repeated.
  std::map<std::string, std::string> headers;
  std::string body;

  // Empty if it is absent.
  std::string Header(const std::string& name) const {
    return headers.contains(name) ? headers.at(name) : "";
  }
};

struct Response {
  int status = 200;
  std::string content_type = "text/plain; charset=utf-8";
  std::string body;
  std::vector<std::pair<std::string, std::string>> headers;
};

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

  // The library ignores SIGPIPE from here on, so this must not be called in a parent of the job.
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
