// One report and its response, as a small job's agent sees them.
#ifndef HANGDOG_TESTS_SERVER_COORDINATOR_EXCHANGE_H_
#define HANGDOG_TESTS_SERVER_COORDINATOR_EXCHANGE_H_

#include "server/coordinator/coordinator.h"

namespace hangdog::coordinator {

inline v1::WatchResponse Exchange(Coordinator& coordinator, const v1::WatchRequest& report,
                                  absl::Time now) {
  if (!coordinator.AddReport(membership::Report(report), now, now)) return {};
  coordinator.Diagnose(now, now);
  return coordinator.Respond(membership::AgentOf(report));
}

}  // namespace hangdog::coordinator

#endif  // HANGDOG_TESTS_SERVER_COORDINATOR_EXCHANGE_H_
