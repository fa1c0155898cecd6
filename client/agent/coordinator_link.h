// The agent's stream to its coordinator.
#ifndef HANGDOG_CLIENT_AGENT_COORDINATOR_LINK_H_
#define HANGDOG_CLIENT_AGENT_COORDINATOR_LINK_H_

#include <functional>
#include <memory>

#include "absl/status/statusor.h"
#include "client/rpc/connection.h"
#include "hangdog/v1/coordinator.pb.h"

namespace hangdog::agent {

// Not thread-safe.
class CoordinatorLink {
 public:
  using Dial = std::function<absl::StatusOr<rpc::Connection>()>;

  static std::unique_ptr<CoordinatorLink> Over(Dial dial);
  virtual ~CoordinatorLink() = default;

  // May block for many seconds. After an error, the next call connects again. The error is
  // UNAVAILABLE if it may pass by itself.
  virtual absl::StatusOr<v1::WatchResponse> Exchange(const v1::WatchRequest& request) = 0;
};

}  // namespace hangdog::agent

#endif  // HANGDOG_CLIENT_AGENT_COORDINATOR_LINK_H_
