// The check that every call must pass.
#ifndef HANGDOG_SERVER_RPC_GATE_H_
#define HANGDOG_SERVER_RPC_GATE_H_

#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"

namespace grpc {
class ServerContextBase;
class Status;
}  // namespace grpc

namespace hangdog::rpc {

class Gate {
 public:
  // With an empty token it lets everyone in.
  explicit Gate(std::string token) : token_(std::move(token)) {}

  // UNAUTHENTICATED unless the call has the header "authorization: Bearer TOKEN".
  grpc::Status Check(const grpc::ServerContextBase& context) const;

 private:
  std::string token_;
};

grpc::Status ToGrpc(const absl::Status& status);

}  // namespace hangdog::rpc

#endif  // HANGDOG_SERVER_RPC_GATE_H_
