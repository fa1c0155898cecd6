#include <system_error>

#include "client/platform/linux/procfs.h"
#include "client/platform/process.h"

namespace hangdog::platform {

std::filesystem::path WorkingFolderOf(Pid pid) {
  std::error_code ignored;
  return std::filesystem::read_symlink(procfs::Path(pid, "cwd"), ignored);
}

}  // namespace hangdog::platform
