#include "client/connect/connection.h"

#include <grpc/support/log.h>
#include <grpcpp/client_context.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/platform/subprocess.h"
#include "proto/address.h"
#include "proto/token.h"
#include "proto/words.h"

namespace hangdog::connect {
namespace {

constexpr int kConnectMilliseconds = 5000;
// A cut link closes no connection.
constexpr int kPingMilliseconds = 10000;

bool IsLocalSocket(const Endpoint& endpoint) {
  return endpoint.address.starts_with("unix:") && !ParseAddress(endpoint.address).ok();
}

grpc::ChannelArguments Arguments() {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // A proxy is meant for the internet, and would see the token.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, kConnectMilliseconds);
  arguments.SetInt(GRPC_ARG_DNS_ARES_QUERY_TIMEOUT_MS, kConnectMilliseconds);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kPingMilliseconds);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kPingMilliseconds);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  return arguments;
}

std::string WhyUnreachable(const std::string& message, bool uses_tls) {
  const std::string lower = absl::AsciiStrToLower(message);
  const auto says = [&](const char* words) { return absl::StrContains(lower, words); };
  if (says("refused")) return "nothing listens there; start hangdog serve";
  if (says("dns") || says("resol")) return "its name is not known; check the spelling";
  if (says("handshake") || says("ssl") || says("peer name")) {
    return "TLS failed; check that it has --tls-cert, that --tls-ca has signed that, and that the "
           "certificate holds this name";
  }
  if (says("failed to connect") && (says("closed") || says("reset") || says("broken pipe"))) {
    return uses_tls ? "it hung up; it may need a --tls-cert that its own --tls-ca has signed"
                    : "it hung up; if it uses TLS, give --tls-ca";
  }
  if (says("failed to connect")) return "it does not answer; check the address and the firewall";
  return "the connection was lost";
}

}  // namespace

absl::StatusOr<Secrets> CheckEndpoint(const Endpoint& endpoint) {
  if (!IsLocalSocket(endpoint)) {
    const absl::StatusOr<Address> address = ParseAddress(endpoint.address);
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
  const absl::StatusOr<Secrets> secrets = CheckEndpoint(endpoint);
  if (!secrets.ok()) return secrets.status();
  const bool uses_tls = !secrets->tls_ca.empty();
  const std::string target = IsLocalSocket(endpoint)
                                 ? endpoint.address
                                 : "dns:///" + ParseAddress(endpoint.address)->text();
  const auto credentials =
      uses_tls ? grpc::SslCredentials({secrets->tls_ca, secrets->tls_key, secrets->tls_cert})
               : grpc::InsecureChannelCredentials();
  Connection connection(grpc::CreateCustomChannel(target, credentials, Arguments()),
                        secrets->token);
  connection.name_ += " at " + endpoint.address;
  connection.uses_tls_ = uses_tls;
  return connection;
}

void Connection::Authorize(grpc::ClientContext& context) const {
  if (!token_.empty()) context.AddMetadata("authorization", AuthorizationWith(token_));
}

absl::Status Connection::Explain(const grpc::Status& failure) const {
  const std::string message = ValidUtf8(failure.error_message());
  switch (failure.error_code()) {
    case grpc::StatusCode::UNAUTHENTICATED:
      return absl::UnauthenticatedError(
          absl::StrCat(name_, token_.empty() ? " needs a token" : " refused the token",
                       "; give --token-file, or HANGDOG_TOKEN_FILE, a copy of its token file"));
    case grpc::StatusCode::UNIMPLEMENTED:
      return absl::UnimplementedError(name_ + " is no hangdog, or an older one; check the port");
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
          absl::StrCat("cannot reach ", name_, ": ", WhyUnreachable(message, uses_tls_)));
  }
}

void SilenceGrpc() {
  if (!platform::GetVariable("GRPC_VERBOSITY")) gpr_set_log_function([](gpr_log_func_args*) {});
}

}  // namespace hangdog::connect
