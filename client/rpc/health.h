#ifndef HANGDOG_CLIENT_RPC_HEALTH_H_
#define HANGDOG_CLIENT_RPC_HEALTH_H_

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "client/rpc/connection.h"

namespace hangdog::rpc {

// Whether a coordinator serves there, and lets this client in.
absl::Status CheckHealth(const Endpoint& endpoint, absl::Duration timeout);

}  // namespace hangdog::rpc

#endif  // HANGDOG_CLIENT_RPC_HEALTH_H_
