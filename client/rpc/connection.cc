#include "client/rpc/connection.h"

#include <grpc/support/log.h>
#include <grpcpp/client_context.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/platform/subprocess.h"
#include "client/platform/system.h"
#include "common/base/clocks.h"
#include "common/base/timings.h"
#include "common/rpc/address.h"
#include "common/rpc/token.h"
#include "common/rpc/token_keys.h"
#include "common/text/format.h"
#include "grpc/health/v1/health.grpc.pb.h"

namespace hangdog::rpc {
namespace {

constexpr int kConnectMilliseconds = 5000;

bool IsLocalSocket(const Endpoint& endpoint) {
  return endpoint.address.starts_with("unix:") && !ParseAddress(endpoint.address).ok();
}

grpc::ChannelArguments Arguments() {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // A proxy is meant for the internet.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, kConnectMilliseconds);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kTimings.keepalive.milliseconds());
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kTimings.keepalive.milliseconds());
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  return arguments;
}

// The peer has answered, and not with a certificate that this side trusts. gRPC has other words for
// a connection that breaks during the handshake.
bool IsUntrusted(const std::string& message) {
  return absl::StrContains(absl::AsciiStrToLower(message), "ssl handshake failed");
}

std::string WhyUnreachable(const std::string& message, bool has_tls_ca) {
  const std::string lower = absl::AsciiStrToLower(message);
  const auto says = [&](const char* words) { return absl::StrContains(lower, words); };
  if (says("refused")) return "nothing listens there; start hangdog serve";
  if (says("dns") || says("resol")) return "its name is not known; check the spelling";
  if (has_tls_ca && (says("handshake") || says("ssl") || says("peer name"))) {
    return "TLS failed; check that it has --tls-cert, that --tls-ca has signed that, and that the "
           "certificate holds this name";
  }
  if (says("failed to connect") && (says("closed") || says("reset") || says("broken pipe"))) {
    return has_tls_ca ? "it hung up; it may need a --tls-cert that its own --tls-ca has signed"
                      : "it hung up; check the port, and that its hangdog is not an older one";
  }
  if (says("failed to connect")) return "it does not answer; check the address and the firewall";
  return "the connection was lost";
}

}  // namespace

absl::StatusOr<Secrets> CheckEndpoint(const Endpoint& endpoint) {
  if (!IsLocalSocket(endpoint)) {
    const absl::StatusOr<HostPort> address = ParseAddress(endpoint.address);
    if (!address.ok()) return address.status();
    if (address->port == 0) return absl::InvalidArgumentError("a coordinator's port cannot be 0");
  }
  if (endpoint.files.tls_ca.empty() && !endpoint.files.tls_cert.empty()) {
    return absl::InvalidArgumentError(
        "with --tls-cert, also give --tls-ca: the certificate that has signed the coordinator's");
  }
  return ReadSecrets(endpoint.files);
}

absl::StatusOr<Connection> Connection::Open(const Endpoint& endpoint) {
  absl::StatusOr<Secrets> secrets = CheckEndpoint(endpoint);
  if (!secrets.ok()) return secrets.status();
  Connection connection(nullptr);
  connection.name_ += " at " + endpoint.address;
  connection.has_token_file_ = !endpoint.files.token.empty();
  connection.has_tls_ca_ = !endpoint.files.tls_ca.empty();
  grpc::ChannelArguments arguments = Arguments();
  if (IsLocalSocket(endpoint)) {
    connection.channel_ =
        grpc::CreateCustomChannel(endpoint.address, grpc::InsecureChannelCredentials(), arguments);
    return connection;
  }
  const HostPort address = *ParseAddress(endpoint.address);
  // A certificate from --tls-ca does not show that another machine has this user's default token.
  if (!connection.has_token_file_ && (!connection.has_tls_ca_ || IsLoopback(address.host))) {
    secrets = ReadSecretsOrDefaultToken(endpoint.files);
    if (!secrets.ok()) return secrets.status();
  }
  if (!connection.has_tls_ca_) {
    const absl::StatusOr<TokenKeys> keys = KeysOf(secrets->token);
    if (!keys.ok()) return keys.status();
    secrets->tls_ca = keys->ca_certificate;
    arguments.SetSslTargetNameOverride(kCertificateName);
  }
  connection.token_ = secrets->token;
  connection.channel_ = grpc::CreateCustomChannel(
      "dns:///" + address.text(),
      grpc::SslCredentials({secrets->tls_ca, secrets->tls_key, secrets->tls_cert}), arguments);
  return connection;
}

void Connection::Authorize(grpc::ClientContext& context) const {
  if (!token_.empty()) context.AddMetadata("authorization", AuthorizationWith(token_));
}

absl::Status Connection::Explain(const grpc::Status& failure) const {
  const std::string message = ValidUtf8(failure.error_message());
  const std::string refusal =
      absl::StrCat(name_, has_token_file_ ? " refused the token" : " needs a token",
                   "; give --token-file, or HANGDOG_TOKEN_FILE, a copy of its token file");
  if (failure.error_code() == grpc::StatusCode::UNAVAILABLE && !has_tls_ca_ &&
      IsUntrusted(message)) {
    return absl::UnauthenticatedError(
        refusal + ". If it has --tls-cert, give --tls-ca; if it is an older hangdog, upgrade it");
  }
  switch (failure.error_code()) {
    case grpc::StatusCode::UNAUTHENTICATED:
      return absl::UnauthenticatedError(refusal);
    case grpc::StatusCode::UNIMPLEMENTED:
      return absl::UnimplementedError(
          name_ + " is no hangdog, or one of another version; check the port, or upgrade both");
    case grpc::StatusCode::NOT_FOUND:
    case grpc::StatusCode::INVALID_ARGUMENT:
    case grpc::StatusCode::FAILED_PRECONDITION:
    case grpc::StatusCode::RESOURCE_EXHAUSTED:
    case grpc::StatusCode::DATA_LOSS:
      return {static_cast<absl::StatusCode>(failure.error_code()),
              absl::StrCat(name_, " refused: ", message)};
    case grpc::StatusCode::INTERNAL:
      return absl::UnavailableError(absl::StrCat("cannot reach ", name_, ": ", message));
    case grpc::StatusCode::DEADLINE_EXCEEDED:
      return absl::UnavailableError(absl::StrCat("cannot reach ", name_, ": it does not answer"));
    default:
      return absl::UnavailableError(
          absl::StrCat("cannot reach ", name_, ": ", WhyUnreachable(message, has_tls_ca_)));
  }
}

absl::Status CheckHealth(const Endpoint& endpoint, absl::Duration timeout) {
  namespace health = grpc::health::v1;
  const absl::StatusOr<Connection> connection = Connection::Open(endpoint);
  if (!connection.ok()) return connection.status();
  grpc::ClientContext context;
  connection->Authorize(context);
  context.set_deadline(absl::ToChronoTime(WallNow() + timeout));
  health::HealthCheckRequest request;
  request.set_service("hangdog.v1.CoordinatorService");
  health::HealthCheckResponse response;
  const grpc::Status status =
      health::Health::Stub(connection->channel()).Check(&context, request, &response);
  if (!status.ok()) return connection->Explain(status);
  return response.status() == health::HealthCheckResponse::SERVING
             ? absl::OkStatus()
             : absl::UnavailableError("the coordinator at " + endpoint.address + " is not serving");
}

void SilenceGrpc() {
  if (!platform::GetVariable("GRPC_VERBOSITY")) gpr_set_log_function([](gpr_log_func_args*) {});
}

void UseSystemResolver() { platform::SetVariable("GRPC_DNS_RESOLVER", "native"); }

}  // namespace hangdog::rpc
