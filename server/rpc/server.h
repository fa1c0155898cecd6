// The job registry behind its gRPC services.
#ifndef HANGDOG_SERVER_RPC_SERVER_H_
#define HANGDOG_SERVER_RPC_SERVER_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"

namespace grpc {
class Channel;
class Server;
}  // namespace grpc
namespace hangdog::jobs {
class JobRegistry;
}

namespace hangdog::rpc {

struct ServerOptions {
  // HOST:PORT, or "unix:PATH". If it is empty, the server can be reached only through Connect.
  std::string listen;
  // Empty only for a server with no port. Calls through Connect need it too.
  std::string token;
  // In PEM; empty for a certificate that is derived from the token. With `tls_ca`, clients need a
  // certificate that it has signed.
  std::string tls_cert;
  std::string tls_key;
  std::string tls_ca;
};

struct Services;

class Server {
 public:
  // `registry` must outlive the server.
  static absl::StatusOr<std::unique_ptr<Server>> Start(jobs::JobRegistry& registry,
                                                       ServerOptions options);

  // Cancels the streams that are open.
  ~Server();

  // The one that it listens on, which is the OS's choice where 0 was asked for.
  int port() const { return port_; }
  // From inside this process.
  std::shared_ptr<grpc::Channel> Connect();

 private:
  Server() = default;

  std::shared_ptr<Services> services_;
  std::shared_ptr<grpc::Server> server_;
  int port_ = 0;
};

}  // namespace hangdog::rpc

#endif  // HANGDOG_SERVER_RPC_SERVER_H_
