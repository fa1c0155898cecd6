#include "server/rpc/gate.h"

#include <grpcpp/server_context.h>
#include <openssl/crypto.h>

namespace hangdog::rpc {

grpc::Status Gate::Check(const grpc::ServerContextBase& context) const {
  if (token_.empty()) return grpc::Status::OK;
  const auto header = context.client_metadata().find("authorization");
  if (header == context.client_metadata().end()) {
    return {grpc::StatusCode::UNAUTHENTICATED, "this coordinator needs a token"};
  }
  const std::string expected = "Bearer " + token_;
  // In constant time, so that the delay tells nothing of the token.
  if (header->second.size() == expected.size() &&
      CRYPTO_memcmp(header->second.data(), expected.data(), expected.size()) == 0) {
    return grpc::Status::OK;
  }
  return {grpc::StatusCode::UNAUTHENTICATED, "the token is wrong"};
}

grpc::Status ToGrpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()), std::string(status.message())};
}

}  // namespace hangdog::rpc
