#include "server/report/atomic_write.h"

#include <cerrno>
#include <fstream>

#include "server/report/patience.h"

namespace hangdog::report {

namespace fs = std::filesystem;

fs::path HiddenName(const fs::path& path) {
  return path.parent_path() / ("." + path.filename().string() + ".tmp");
}

std::error_code WriteAtomically(const fs::path& path, const std::string& content) {
  const fs::path draft = HiddenName(path);
  errno = 0;
  std::ofstream file(draft, std::ios::binary);
  file << content;
  file.close();
  std::error_code error(errno == 0 ? EIO : errno, std::generic_category());
  if (file) {
    Patiently([&] {
      fs::rename(draft, path, error);
      return !error;
    });
  }
  if (!error) return error;
  std::error_code ignored;
  fs::remove(draft, ignored);
  return file && kOpenFilesAreLocked ? make_error_code(std::errc::device_or_resource_busy) : error;
}

}  // namespace hangdog::report
