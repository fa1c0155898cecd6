#include "client/platform/memory.h"

#include <algorithm>
#include <system_error>

#include "client/platform/counters.h"
#include "client/platform/linux/cgroups.h"
#include "client/platform/linux/procfs.h"

namespace hangdog::platform {
namespace {

constexpr uint64_t kStrictOvercommit = 2;

std::optional<MemoryUse> ReadShm(const std::filesystem::path& folder) {
  std::error_code error;
  const std::filesystem::space_info space = std::filesystem::space(folder, error);
  // A tmpfs with no size limit says 0.
  if (error || space.capacity == 0) return std::nullopt;
  return MemoryUse{.used_bytes = Less(space.capacity, space.available),
                   .limit_bytes = space.capacity};
}

}  // namespace

MemoryFigures ReadMemoryFigures(const std::filesystem::path& root) {
  MemoryFigures figures;
  const Counters info(root / "proc/meminfo");
  const uint64_t swap = info["SwapTotal"];
  if (const std::optional<uint64_t> available = info.Find("MemAvailable")) {
    const uint64_t limit = info["MemTotal"] + swap;
    figures.ram = {.used_bytes = Less(limit, *available + info["SwapFree"]),
                   .limit_bytes = limit,
                   .swap_bytes = swap};
  }
  if (ReadNumber(root / "proc/sys/vm/overcommit_memory") == kStrictOvercommit) {
    const uint64_t limit = info["CommitLimit"];
    figures.commit = {
        .use = {.used_bytes = info["Committed_AS"], .limit_bytes = limit, .swap_bytes = swap},
        .reachable_limit_bytes = limit};
  }
  figures.shm = ReadShm(root / "dev/shm");
  figures.host_oom_kills = Counters(root / "proc/vmstat").Find("oom_kill");
  ReadCgroups(root, info["SwapFree"], figures);
  return figures;
}

std::optional<uint64_t> ReadPrivateBytes(Pid pid) {
  const Counters maps(procfs::Path(pid, "smaps_rollup"));
  const std::optional<uint64_t> dirty = maps.Find("Private_Dirty");
  // Kernels before 4.14 have no such file.
  if (!dirty) return ReadAllocatedBytes(pid);
  // Dirty pages also include those of files that have just been written.
  return std::min(*dirty, maps["Anonymous"]) + maps["SwapPss"];
}

std::optional<uint64_t> ReadAllocatedBytes(Pid pid) {
  const Counters status(procfs::Path(pid, "status"));
  const std::optional<uint64_t> resident = status.Find("VmRSS");
  if (!resident) return std::nullopt;
  return status.Find("RssAnon").value_or(*resident) + status["VmSwap"];
}

}  // namespace hangdog::platform
