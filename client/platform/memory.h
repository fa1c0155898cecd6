// How much memory there is, and who holds it. Safe to call from any thread.
#ifndef HANGDOG_CLIENT_PLATFORM_MEMORY_H_
#define HANGDOG_CLIENT_PLATFORM_MEMORY_H_

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "client/platform/process.h"

namespace hangdog::platform {

// Caches that the OS gives back when asked do not count as used.
struct MemoryUse {
  uint64_t used_bytes = 0;
  uint64_t limit_bytes = 0;
  // The part of the limit that is swap.
  uint64_t swap_bytes = 0;
};

struct CgroupUse {
  std::string path;
  MemoryUse use;
};

struct CommitUse {
  MemoryUse use;
  // The limit once the page files have grown all that they can.
  uint64_t reachable_limit_bytes = 0;
};

// What the OS does not have, or will not tell, is absent.
struct MemoryStats {
  std::optional<MemoryUse> ram;
  // Those around this process that have a limit, innermost first.
  std::vector<CgroupUse> cgroups;
  std::optional<MemoryUse> shm;
  // Only where it is enforced: on Windows, and on Linux with strict overcommit.
  std::optional<CommitUse> commit;
  // Totals of the processes killed for lack of memory: in this process's cgroup, and anywhere.
  std::optional<uint64_t> cgroup_oom_kills;
  std::optional<uint64_t> host_oom_kills;
};

// Cheap enough to call several times a second. `root` is where the OS's files are looked for.
MemoryStats ReadMemoryStats(const std::filesystem::path& root = "/");

// The memory that `pid` shares with no other process, so what one more like it would cost. It
// grows as a forked worker copies pages, and drops in a parent for as long as its forks live.
// Linux walks the page tables for it, so the time that it takes grows with the process.
std::optional<uint64_t> ReadPrivateBytes(Pid pid);

// The memory that `pid` has allocated and touched, whether or not forks share it. Cheap, and the
// one to follow in a process that forks.
std::optional<uint64_t> ReadAllocatedBytes(Pid pid);

}  // namespace hangdog::platform

#endif  // HANGDOG_CLIENT_PLATFORM_MEMORY_H_
