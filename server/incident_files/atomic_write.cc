#include "server/incident_files/atomic_write.h"

#include "absl/time/clock.h"
#include "common/os/private_files.h"

namespace hangdog::incident_files {

namespace fs = std::filesystem;

void RetryWhileLocked(absl::FunctionRef<bool()> attempt) {
  for (int tries = 1; !attempt() && kOpenFilesAreLocked && tries < 50; ++tries) {
    absl::SleepFor(absl::Milliseconds(20));
  }
}

fs::path HiddenName(const fs::path& path) {
  return path.parent_path() / ("." + path.filename().string() + ".tmp");
}

std::error_code WriteAtomically(const fs::path& path, const std::string& content) {
  const fs::path draft = HiddenName(path);
  std::error_code ignored;
  // A writer that was killed may have left one.
  if (!fs::is_directory(draft, ignored)) fs::remove(draft, ignored);
  std::error_code error = os::CreatePrivateFile(draft, content, os::Access::kFolderOwnerToo);
  const bool written = !error;
  if (written) {
    RetryWhileLocked([&] {
      fs::rename(draft, path, error);
      return !error;
    });
  }
  if (!error) return error;
  fs::remove(draft, ignored);
  return written && kOpenFilesAreLocked ? make_error_code(std::errc::device_or_resource_busy)
                                        : error;
}

}  // namespace hangdog::incident_files
