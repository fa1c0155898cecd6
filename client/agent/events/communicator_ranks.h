// NCCL tells each process only its own rank in a communicator. This puts the host's answers
// together.
#ifndef HANGDOG_CLIENT_AGENT_EVENTS_COMMUNICATOR_RANKS_H_
#define HANGDOG_CLIENT_AGENT_EVENTS_COMMUNICATOR_RANKS_H_

#include <span>

#include "client/agent/events/membership_log.h"

namespace hangdog::agent {

// Tells each communicator of these memberships the global ranks of its ranks.
void ResolveCommunicators(std::span<MembershipLog* const> memberships);

}  // namespace hangdog::agent

#endif  // HANGDOG_CLIENT_AGENT_EVENTS_COMMUNICATOR_RANKS_H_
