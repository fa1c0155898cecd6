// What can only be worked out from the logs of all the ranks on a host.
#ifndef HANGDOG_CLIENT_AGENT_EVENTS_HOST_GROUPS_H_
#define HANGDOG_CLIENT_AGENT_EVENTS_HOST_GROUPS_H_

#include <span>

#include "client/agent/events/membership_log.h"

namespace hangdog::agent {

// NCCL tells each process only its own rank in a communicator. This tells each communicator the
// global ranks of its ranks.
void ResolveCommunicators(std::span<MembershipLog* const> memberships);

// Has the members of each group compare their calls. Call it after each poll, before any summary.
void CompareCalls(std::span<MembershipLog* const> memberships);

}  // namespace hangdog::agent

#endif  // HANGDOG_CLIENT_AGENT_EVENTS_HOST_GROUPS_H_
