// The gRPC services, one to a file: thin adapters that check the gate and call the hub. Their
// arguments must outlive them.
#ifndef HANGDOG_SERVER_RPC_SERVICES_H_
#define HANGDOG_SERVER_RPC_SERVICES_H_

#include <memory>
#include <string>
#include <vector>

#include "server/rpc/gate.h"

namespace grpc {
class Service;
}
namespace hangdog::jobs {
class Hub;
}

namespace hangdog::rpc {

using ServicePointer = std::shared_ptr<grpc::Service>;

ServicePointer MakeWatchService(jobs::Hub& hub, const Gate& gate);
ServicePointer MakeRendezvousService(jobs::Hub& hub, const Gate& gate);
ServicePointer MakeViewService(jobs::Hub& hub, const Gate& gate);
// `names` are the full names of all the server's services.
ServicePointer MakeHealthService(const std::vector<std::string>& names, const Gate& gate);
std::vector<ServicePointer> MakeReflectionServices(const std::vector<std::string>& names,
                                                   const Gate& gate);

}  // namespace hangdog::rpc

#endif  // HANGDOG_SERVER_RPC_SERVICES_H_
