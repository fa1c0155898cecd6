// A channel to a coordinator, with its credentials and its errors in plain words.
#ifndef HANGDOG_CLIENT_RPC_CONNECTION_H_
#define HANGDOG_CLIENT_RPC_CONNECTION_H_

#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/rpc/secrets.h"

namespace grpc {
class Channel;
class ClientContext;
class Status;
}  // namespace grpc

namespace hangdog::rpc {

struct Endpoint {
  // HOST:PORT, or "unix:PATH" in a folder that only this user can enter.
  std::string address;
  SecretFiles files;

  auto operator<=>(const Endpoint&) const = default;
};

// Reads its files, and says what is wrong with it.
absl::StatusOr<Secrets> CheckEndpoint(const Endpoint& endpoint);

// It connects at the first call. Open a new one after a failure: gRPC would wait for up to two
// minutes before it looked the name up again, and a container comes back at another address.
class Connection {
 public:
  // A port is always called over TLS, and is sent nothing until it has shown that it has the token,
  // or a certificate that `tls_ca` has signed. With no token file, the user's default is used.
  static absl::StatusOr<Connection> Open(const Endpoint& endpoint);
  // To a coordinator in this process.
  explicit Connection(std::shared_ptr<grpc::Channel> channel) : channel_(std::move(channel)) {}

  const std::shared_ptr<grpc::Channel>& channel() const { return channel_; }
  // Adds the token.
  void Authorize(grpc::ClientContext& context) const;
  // For a call that failed: the cause and the fix. UNAVAILABLE if it may pass by itself.
  absl::Status Explain(const grpc::Status& failure) const;

 private:
  std::shared_ptr<grpc::Channel> channel_;
  std::string token_;
  std::string name_ = "the coordinator";
  bool has_token_file_ = false;
  bool has_tls_ca_ = false;
};

// Whether a coordinator serves there, and lets this client in.
absl::Status CheckHealth(const Endpoint& endpoint, absl::Duration timeout);

// gRPC's own messages would land in the job's output. GRPC_VERBOSITY brings them back.
void SilenceGrpc();

// Has gRPC look names up as other programs do: its own resolver knows no nsswitch, mDNS or NetBIOS.
// It sets a variable, so call it before any thread starts, and not in a parent of the job.
void UseSystemResolver();

}  // namespace hangdog::rpc

#endif  // HANGDOG_CLIENT_RPC_CONNECTION_H_
