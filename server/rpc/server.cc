#include "server/rpc/server.h"

#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <chrono>
#include <vector>

#include "common/rpc/limits.h"
#include "common/rpc/token_keys.h"
#include "server/rpc/services.h"

namespace hangdog::rpc {
namespace {

// A host that dies or is cut off closes no connection, so its calls would hold their seats.
constexpr int kPingMilliseconds = 10000;

std::shared_ptr<grpc::ServerCredentials> CredentialsOf(const ServerOptions& options) {
  if (options.tls_cert.empty()) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions tls(
      options.tls_ca.empty() ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                             : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  tls.pem_root_certs = options.tls_ca;
  tls.pem_key_cert_pairs.push_back({options.tls_key, options.tls_cert});
  return grpc::SslServerCredentials(tls);
}

class GrpcServer final : public Server {
 public:
  GrpcServer(jobs::Hub& hub, const ServerOptions& options)
      : gate_(options.token), services_(MakeReflectionServices(names_, gate_)) {
    services_.push_back(MakeHealthService(names_, gate_));
    services_.push_back(MakeWatchService(hub, gate_));
    services_.push_back(MakeRendezvousService(hub, gate_));
    services_.push_back(MakeViewService(hub, gate_));

    grpc::ServerBuilder builder;
    for (const ServicePointer& service : services_) builder.RegisterService(service.get());
    builder.SetMaxReceiveMessageSize(kLargestMessage);
    // Else a second coordinator would share the port, and get half of a job's hosts.
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kPingMilliseconds);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kPingMilliseconds);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
    if (!options.listen.empty()) {
      builder.AddListeningPort(options.listen, CredentialsOf(options), &port_);
    }
    server_ = builder.BuildAndStart();
  }

  ~GrpcServer() override {
    if (started()) server_->Shutdown(std::chrono::system_clock::now());
  }

  bool started() const { return server_ != nullptr; }
  int port() const override { return port_; }

  std::shared_ptr<grpc::Channel> Connect() override {
    grpc::ChannelArguments arguments;
    arguments.SetMaxReceiveMessageSize(-1);
    return server_->InProcessChannel(arguments);
  }

 private:
  const std::vector<std::string> names_ = {
      "hangdog.v1.CoordinatorService", "hangdog.v1.RendezvousService", "hangdog.v1.ViewService",
      "grpc.health.v1.Health", "grpc.reflection.v1.ServerReflection"};
  const Gate gate_;
  std::vector<ServicePointer> services_;
  int port_ = 0;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(jobs::Hub& hub, ServerOptions options) {
  if (!options.token.empty() && options.tls_cert.empty()) {
    const absl::StatusOr<ServerIdentity> identity = NewServerIdentity(options.token);
    if (!identity.ok()) return identity.status();
    options.tls_cert = identity->certificate;
    options.tls_key = identity->key;
  }
  auto server = std::make_unique<GrpcServer>(hub, options);
  if (server->started()) return server;
  if (options.listen.empty()) return absl::InternalError("gRPC could not start the coordinator");
  return absl::UnavailableError("cannot listen on " + options.listen);
}

}  // namespace hangdog::rpc
