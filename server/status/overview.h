// Pure functions from a snapshot of a training to what people are shown of it.
#ifndef HANGDOG_SERVER_STATUS_OVERVIEW_H_
#define HANGDOG_SERVER_STATUS_OVERVIEW_H_

#include <string>
#include <vector>

#include "server/membership/training.h"

namespace hangdog::status {

v1::Overview MakeOverview(const membership::Training& training, std::vector<int> culprits);

// Overview.training is the key of one member. Unlike Training.id, that is not used again after the
// coordinator restarts. `membership` is 0 for a process that has not arrived.
std::string MemberKey(const membership::Member& member, int membership);

// For an incident that is about a host: only its memory, and the training of one of its ranks.
v1::Overview MemoryOverview(const v1::WatchRequest& host);

}  // namespace hangdog::status

#endif  // HANGDOG_SERVER_STATUS_OVERVIEW_H_
