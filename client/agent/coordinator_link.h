// The agent's stream to its coordinator.
#ifndef HANGDOG_CLIENT_AGENT_COORDINATOR_LINK_H_
#define HANGDOG_CLIENT_AGENT_COORDINATOR_LINK_H_

#include <functional>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/rpc/connection.h"
#include "hangdog/v1/coordinator.pb.h"

namespace hangdog::agent {

// Not thread-safe.
class CoordinatorLink {
 public:
  // The error is UNAVAILABLE if it may pass by itself.
  using Answer = absl::StatusOr<v1::WatchResponse>;
  using Dial = std::function<absl::StatusOr<rpc::Connection>()>;
  using Exchange = std::function<Answer(const v1::WatchRequest&)>;

  // Calls `exchange` on a thread of its own, so that a coordinator that is slow or gone never keeps
  // the agent from its rings. A call that is under way may outlive the link. All that is shown or
  // saved comes of the reports, so this is also where secrets are taken out.
  static std::unique_ptr<CoordinatorLink> OnThread(Exchange exchange);
  // The same, over gRPC. After an error, the next report connects again.
  static std::unique_ptr<CoordinatorLink> Over(Dial dial);
  virtual ~CoordinatorLink() = default;

  // The two take turns: after Send, call Receive until it gives the answer.
  virtual void Send(v1::WatchRequest report) = 0;
  virtual std::optional<Answer> Receive(absl::Duration timeout) = 0;
};

}  // namespace hangdog::agent

#endif  // HANGDOG_CLIENT_AGENT_COORDINATOR_LINK_H_
