#include "server/incident_files/atomic_write.h"

#include "server/incident_files/os.h"
#include "server/incident_files/patience.h"

namespace hangdog::render {

namespace fs = std::filesystem;

fs::path HiddenName(const fs::path& path) {
  return path.parent_path() / ("." + path.filename().string() + ".tmp");
}

std::error_code WriteAtomically(const fs::path& path, const std::string& content) {
  const fs::path draft = HiddenName(path);
  std::error_code ignored;
  // A writer that was killed may have left one.
  if (!fs::is_directory(draft, ignored)) fs::remove(draft, ignored);
  std::error_code error = MakePrivateFile(draft, content);
  const bool written = !error;
  if (written) {
    Patiently([&] {
      fs::rename(draft, path, error);
      return !error;
    });
  }
  if (!error) return error;
  fs::remove(draft, ignored);
  return written && kOpenFilesAreLocked ? make_error_code(std::errc::device_or_resource_busy)
                                        : error;
}

}  // namespace hangdog::render
