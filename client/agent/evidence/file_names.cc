#include "client/agent/evidence/file_names.h"

#include <system_error>
#include <vector>

#include "client/platform/system.h"
#include "common/text/words.h"

namespace hangdog::agent {

namespace fs = std::filesystem;

fs::path WithLostBytes(const fs::path& path) {
  if (platform::kWindows) return path;
  fs::path found;
  for (const fs::path& part : path) {
    std::vector<fs::path> matches;
    if (MayHaveLostBytes(part.string())) {
      std::error_code error;
      for (fs::directory_iterator entry(found / ".", error), end; !error && entry != end;
           entry.increment(error)) {
        const fs::path name = entry->path().filename();
        if (ValidUtf8(name.string()) == part.string()) matches.push_back(name);
      }
    }
    found /= matches.size() == 1 ? matches.front() : part;
  }
  return found;
}

}  // namespace hangdog::agent
