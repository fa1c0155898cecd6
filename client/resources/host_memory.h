// The host's memory, as the doctor and the agent report it.
#ifndef HANGDOG_CLIENT_RESOURCES_HOST_MEMORY_H_
#define HANGDOG_CLIENT_RESOURCES_HOST_MEMORY_H_

#include "hangdog/v1/resources.pb.h"

namespace hangdog::resources {

// Every pool that this process draws on, except the GPUs'. Cheap enough to call several times a
// second, from any thread.
v1::HostMemory ReadHostMemory();

}  // namespace hangdog::resources

#endif  // HANGDOG_CLIENT_RESOURCES_HOST_MEMORY_H_
