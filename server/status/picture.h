// Pure functions from one look at a training to what people are shown of it.
#ifndef HANGDOG_SERVER_STATUS_PICTURE_H_
#define HANGDOG_SERVER_STATUS_PICTURE_H_

#include <string>
#include <vector>

#include "hangdog/v1/coordinator.pb.h"
#include "server/membership/training.h"

namespace hangdog::status {

v1::Picture Draw(const membership::Training& training, std::vector<int> culprits);

// Picture.training is one member's seat. Unlike Training.id, that is not used again after the
// coordinator restarts. `membership` is 0 for a process that has not arrived.
std::string SeatText(const membership::Member& member, int membership);

// For an incident that is about a host: only its memory, and the training of one of its ranks.
v1::Picture DrawMemory(const v1::WatchRequest& host);

}  // namespace hangdog::status

#endif  // HANGDOG_SERVER_STATUS_PICTURE_H_
