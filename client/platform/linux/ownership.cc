#include "client/platform/ownership.h"

#include <sys/stat.h>
#include <unistd.h>

namespace hangdog::platform {

bool IsThisUsers(const std::filesystem::path& folder) {
  struct stat info{};
  return lstat(folder.c_str(), &info) == 0 && S_ISDIR(info.st_mode) && info.st_uid == geteuid();
}

}  // namespace hangdog::platform
