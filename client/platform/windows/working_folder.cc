#include "client/platform/process.h"

namespace hangdog::platform {

// Windows keeps it only in a private structure in the process's own memory.
std::filesystem::path WorkingFolderOf(Pid /*pid*/) { return {}; }

}  // namespace hangdog::platform
