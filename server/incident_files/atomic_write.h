// Writes a file so that a reader finds the old one or the new one, and never a part.
#ifndef HANGDOG_SERVER_INCIDENT_FILES_ATOMIC_WRITE_H_
#define HANGDOG_SERVER_INCIDENT_FILES_ATOMIC_WRITE_H_

#include <filesystem>
#include <string>
#include <system_error>

#include "absl/functional/function_ref.h"

namespace hangdog::incident_files {

// Windows refuses to replace a file that is being read, and to open one that is being replaced.
inline constexpr bool kOpenFilesAreLocked = std::filesystem::path::preferred_separator == '\\';

// Calls `attempt`, and where that is so calls it again, for up to a second, until it returns true.
void RetryWhileLocked(absl::FunctionRef<bool()> attempt);

// A name beside `path` that no search for incidents finds.
std::filesystem::path HiddenName(const std::filesystem::path& path);

// Its access is os::Access::kFolderOwnerToo. After an error it is as it was. The error is
// device_or_resource_busy if another program keeps the file open, on a system where that matters.
std::error_code WriteAtomically(const std::filesystem::path& path, const std::string& content);

}  // namespace hangdog::incident_files

#endif  // HANGDOG_SERVER_INCIDENT_FILES_ATOMIC_WRITE_H_
