#include "client/platform/storage.h"

namespace hangdog::platform {

std::vector<StorageWait> ListStorageWaits(Pid /*pid*/,
                                          const std::vector<std::string>& /*outputs*/) {
  return {};
}

std::vector<WrittenFile> ListWrittenFiles(Pid /*pid*/) { return {}; }

std::vector<std::string> OutputPaths(Pid /*pid*/) { return {}; }

}  // namespace hangdog::platform
