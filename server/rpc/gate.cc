#include "server/rpc/gate.h"

#include <grpcpp/server_context.h>

#include "common/rpc/token.h"

namespace hangdog::rpc {

grpc::Status Gate::Check(const grpc::ServerContextBase& context) const {
  if (token_.empty()) return grpc::Status::OK;
  const auto header = context.client_metadata().find("authorization");
  if (header == context.client_metadata().end()) {
    return {grpc::StatusCode::UNAUTHENTICATED, "this coordinator needs a token"};
  }
  if (CarriesToken({header->second.data(), header->second.size()}, token_)) return grpc::Status::OK;
  return {grpc::StatusCode::UNAUTHENTICATED, "the token is wrong"};
}

grpc::Status ToGrpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()), std::string(status.message())};
}

}  // namespace hangdog::rpc
