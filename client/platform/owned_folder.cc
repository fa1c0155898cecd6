#include "absl/strings/numbers.h"
#include "client/platform/files.h"
#include "client/platform/folder_mark.h"

namespace hangdog::platform {

namespace fs = std::filesystem;

std::optional<Pid> OwnedFolder::OwnerOf(const fs::path& folder) {
  Pid pid = 0;
  if (OwnershipOf(folder) != Ownership::kLive ||
      !absl::SimpleAtoi(ReadFile(folder / kMark).value_or(""), &pid)) {
    return std::nullopt;
  }
  return pid;
}

void OwnedFolder::Sweep(const fs::path& parent, const std::string& prefix) {
  // Another's file may have a name that cannot be converted.
  const fs::path::string_type start = fs::path(prefix).native();
  std::error_code error;
  for (fs::directory_iterator entry(parent, error), end; entry != end; entry.increment(error)) {
    if (entry->path().filename().native().starts_with(start) &&
        OwnershipOf(entry->path()) == Ownership::kAbandoned) {
      TryRemoving(entry->path());
    }
  }
}

}  // namespace hangdog::platform
