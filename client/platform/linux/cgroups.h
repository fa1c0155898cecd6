// Linux's memory cgroups, v1 and v2. Nothing outside this folder includes it.
#ifndef HANGDOG_CLIENT_PLATFORM_LINUX_CGROUPS_H_
#define HANGDOG_CLIENT_PLATFORM_LINUX_CGROUPS_H_

#include <cstdint>
#include <filesystem>

#include "client/platform/memory.h"

namespace hangdog::platform {

// Fills in `figures.cgroups` and `figures.cgroup_oom_kills`. `free_swap` is the machine's.
void ReadCgroups(const std::filesystem::path& root, uint64_t free_swap, MemoryFigures& figures);

}  // namespace hangdog::platform

#endif  // HANGDOG_CLIENT_PLATFORM_LINUX_CGROUPS_H_
