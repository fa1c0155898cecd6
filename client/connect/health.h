#ifndef HANGDOG_CLIENT_CONNECT_HEALTH_H_
#define HANGDOG_CLIENT_CONNECT_HEALTH_H_

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "client/connect/connection.h"

namespace hangdog::connect {

// Whether a coordinator serves there, and lets this client in.
absl::Status CheckHealth(const Endpoint& endpoint, absl::Duration timeout);

}  // namespace hangdog::connect

#endif  // HANGDOG_CLIENT_CONNECT_HEALTH_H_
