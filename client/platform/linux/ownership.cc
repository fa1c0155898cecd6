#include <sys/stat.h>
#include <unistd.h>

#include "client/platform/files.h"

namespace hangdog::platform {

bool IsThisUsers(const std::filesystem::path& folder) {
  struct stat info{};
  return lstat(folder.c_str(), &info) == 0 && S_ISDIR(info.st_mode) && info.st_uid == geteuid();
}

}  // namespace hangdog::platform
