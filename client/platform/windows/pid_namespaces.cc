#include "client/platform/process.h"
#include "client/platform/windows/win32.h"

namespace hangdog::platform {

LocalPid LocalPidOf(Pid pid, uint64_t /*inode*/, const std::filesystem::path& /*mapped_file*/) {
  return {pid};
}

Located Locate(LocalPid local) {
  HANDLE opened = OpenProcess(SYNCHRONIZE | PROCESS_QUERY_LIMITED_INFORMATION, FALSE, local.pid);
  if (opened == nullptr) {
    return {GetLastError() == ERROR_ACCESS_DENIED ? Presence::kHidden : Presence::kGone, local.pid};
  }
  CloseHandle(opened);
  return {Presence::kFound, local.pid};
}

std::optional<ThreadId> LocateThread(Pid /*pid*/, ThreadId local) { return local; }

bool HasMapped(Pid /*pid*/, const std::filesystem::path& /*file*/) { return false; }

}  // namespace hangdog::platform
