// What the coordinator's orders come to on this host. They name processes by Process.id, and an
// unknown one is passed over.
#ifndef HANGDOG_CLIENT_AGENT_PROCESS_ORDERS_H_
#define HANGDOG_CLIENT_AGENT_PROCESS_ORDERS_H_

#include <set>
#include <vector>

#include "client/agent/process/watched_process.h"

namespace hangdog::agent {

std::vector<StackTarget> ChooseStackTargets(const Processes& processes,
                                            const v1::StackRequest& request, bool all_native,
                                            absl::Time now);

// Ends these processes and the workers of the ranks among them, even of a rank that has exited.
// Workers are the children that Python would have ended at exit. No other child is touched, nor
// any process that is not below `root`. `root` itself is at most interrupted. This is the only code
// of the agent that sends a signal. Returns false if it left one running for not being below
// `root`.
bool EndProcesses(System& system, Processes& processes, const std::set<int64_t>& ids, Pid root);

}  // namespace hangdog::agent

#endif  // HANGDOG_CLIENT_AGENT_PROCESS_ORDERS_H_
