// The way to a coordinator.
#ifndef HANGDOG_CLIENT_CONNECT_CONNECTION_H_
#define HANGDOG_CLIENT_CONNECT_CONNECTION_H_

#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "client/connect/secrets.h"

namespace grpc {
class Channel;
class ClientContext;
class Status;
}  // namespace grpc

namespace hangdog::connect {

struct Endpoint {
  // HOST:PORT, or "unix:PATH".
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
  static absl::StatusOr<Connection> Open(const Endpoint& endpoint);
  // To a coordinator in this process.
  Connection(std::shared_ptr<grpc::Channel> channel, std::string token)
      : channel_(std::move(channel)), token_(std::move(token)) {}

  const std::shared_ptr<grpc::Channel>& channel() const { return channel_; }
  // Adds the token.
  void Authorize(grpc::ClientContext& context) const;
  // For a call that failed: the cause and the mend. UNAVAILABLE if it may pass by itself.
  absl::Status Explain(const grpc::Status& failure) const;

 private:
  std::shared_ptr<grpc::Channel> channel_;
  std::string token_;
  std::string name_ = "the coordinator";
  bool uses_tls_ = false;
};

// gRPC's own messages would land in the job's output. GRPC_VERBOSITY brings them back.
void SilenceGrpc();

}  // namespace hangdog::connect

#endif  // HANGDOG_CLIENT_CONNECT_CONNECTION_H_
