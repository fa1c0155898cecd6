#include "client/platform/windows/win32.h"
// After windows.h.
#include <psapi.h>

#include "client/platform/counters.h"
#include "client/platform/memory.h"
#include "client/platform/system.h"
#include "client/platform/windows/page_files.h"
#include "client/platform/windows/process_list.h"

namespace hangdog::platform {

MemoryFigures ReadMemoryFigures(const std::filesystem::path& /*root*/) {
  MemoryFigures figures;
  if (UnderWine()) {
    MEMORYSTATUSEX status = {.dwLength = sizeof status};
    if (!GlobalMemoryStatusEx(&status)) return figures;
    figures.ram = {.used_bytes = Less(status.ullTotalPhys, status.ullAvailPhys),
                   .limit_bytes = status.ullTotalPhys};
    return figures;
  }
  // Windows refuses to commit more than it can back, so full RAM only slows a job, and is left out.
  PERFORMANCE_INFORMATION system{};
  if (!GetPerformanceInfo(&system, sizeof system)) return figures;
  const uint64_t ram = system.PhysicalTotal * system.PageSize;
  const uint64_t limit = system.CommitLimit * system.PageSize;
  figures.commit = {.use = {.used_bytes = system.CommitTotal * system.PageSize,
                            .limit_bytes = limit,
                            .swap_bytes = Less(limit, ram)},
                    .reachable_limit_bytes = limit + RoomToGrow(ReadPageFiles(), ram)};
  return figures;
}

// Nothing is shared by forking here, and what counts against the limit is what is committed.
std::optional<uint64_t> ReadPrivateBytes(Pid pid) {
  const std::optional<ListedProcess> listed = FindListedProcess(pid);
  return listed ? listed->committed_bytes : std::nullopt;
}

std::optional<uint64_t> ReadAllocatedBytes(Pid pid) { return ReadPrivateBytes(pid); }

}  // namespace hangdog::platform
