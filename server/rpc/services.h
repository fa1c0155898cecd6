// The gRPC services: thin adapters that check the token and call the job registry.
#ifndef HANGDOG_SERVER_RPC_SERVICES_H_
#define HANGDOG_SERVER_RPC_SERVICES_H_

#include <grpcpp/server_context.h>

#include <memory>
#include <string>
#include <vector>

#include "server/jobs/job_registry.h"

namespace hangdog::rpc {

// A server's services, and what they share.
struct Services {
  // UNAUTHENTICATED unless the call has the header "authorization: Bearer TOKEN". Every call must
  // pass this. With an empty token, all do.
  grpc::Status CheckToken(const grpc::ServerContextBase& call) const;

  jobs::JobRegistry& registry;
  std::string token;
  std::vector<std::shared_ptr<grpc::Service>> all;
};

void AddWatchService(Services& services);
void AddRendezvousService(Services& services);
void AddViewService(Services& services);
void AddStandardServices(Services& services);

inline grpc::Status ToGrpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()), std::string(status.message())};
}

}  // namespace hangdog::rpc

#endif  // HANGDOG_SERVER_RPC_SERVICES_H_
