#ifndef HANGDOG_SERVER_RENDER_WITHOUT_STACKS_H_
#define HANGDOG_SERVER_RENDER_WITHOUT_STACKS_H_

#include "hangdog/v1/incident.pb.h"

namespace hangdog::render {

// A copy of all but its processes, which can be a hundred megabytes.
v1::Incident WithoutStacks(const v1::Incident& incident);

}  // namespace hangdog::render

#endif  // HANGDOG_SERVER_RENDER_WITHOUT_STACKS_H_
