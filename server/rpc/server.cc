#include "server/rpc/server.h"

#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <chrono>

#include "common/base/timings.h"
#include "common/rpc/limits.h"
#include "common/rpc/token.h"
#include "common/rpc/token_keys.h"
#include "server/rpc/services.h"

namespace hangdog::rpc {
namespace {

std::shared_ptr<grpc::ServerCredentials> CredentialsOf(const ServerOptions& options) {
  if (options.tls_cert.empty()) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions tls(
      options.tls_ca.empty() ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                             : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  tls.pem_root_certs = options.tls_ca;
  tls.pem_key_cert_pairs.push_back({options.tls_key, options.tls_cert});
  return grpc::SslServerCredentials(tls);
}

}  // namespace

grpc::Status Services::CheckToken(const grpc::ServerContextBase& call) const {
  if (token.empty()) return grpc::Status::OK;
  const auto header = call.client_metadata().find("authorization");
  if (header == call.client_metadata().end()) {
    return {grpc::StatusCode::UNAUTHENTICATED, "this coordinator needs a token"};
  }
  if (CarriesToken({header->second.data(), header->second.size()}, token)) return grpc::Status::OK;
  return {grpc::StatusCode::UNAUTHENTICATED, "the token is wrong"};
}

absl::StatusOr<std::unique_ptr<Server>> Server::Start(jobs::JobRegistry& registry,
                                                      ServerOptions options) {
  if (!options.token.empty() && options.tls_cert.empty()) {
    const absl::StatusOr<ServerIdentity> identity = NewServerIdentity(options.token);
    if (!identity.ok()) return identity.status();
    options.tls_cert = identity->certificate;
    options.tls_key = identity->key;
  }
  std::unique_ptr<Server> server(new Server);
  server->services_ = std::make_shared<Services>(Services{registry, options.token});
  for (const auto add :
       {AddStandardServices, AddWatchService, AddRendezvousService, AddViewService}) {
    add(*server->services_);
  }

  grpc::ServerBuilder builder;
  for (const auto& service : server->services_->all) builder.RegisterService(service.get());
  builder.SetMaxReceiveMessageSize(kMaxMessageBytes);
  // Else a second coordinator would share the port, and get half of a job's hosts.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kTimings.keepalive.milliseconds());
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kTimings.keepalive.milliseconds());
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
  if (!options.listen.empty()) {
    builder.AddListeningPort(options.listen, CredentialsOf(options), &server->port_);
  }
  server->server_ = builder.BuildAndStart();
  if (server->server_ != nullptr) return server;
  if (options.listen.empty()) return absl::InternalError("gRPC could not start the coordinator");
  return absl::UnavailableError("cannot listen on " + options.listen);
}

Server::~Server() {
  if (server_ != nullptr) server_->Shutdown(std::chrono::system_clock::now());
}

std::shared_ptr<grpc::Channel> Server::Connect() {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  return server_->InProcessChannel(arguments);
}

}  // namespace hangdog::rpc
