// Files that belong to the user alone.
#ifndef HANGDOG_CLIENT_PLATFORM_USER_FILES_H_
#define HANGDOG_CLIENT_PLATFORM_USER_FILES_H_

#include <filesystem>
#include <optional>
#include <string_view>

#include "absl/status/status.h"

namespace hangdog::platform {

// Makes a file that no other user can read. ALREADY_EXISTS rather than replace one.
absl::Status CreatePrivateFile(const std::filesystem::path& path, std::string_view content);

// Where this user's programs keep what outlasts them. It need not exist.
std::optional<std::filesystem::path> UserStateFolder();

}  // namespace hangdog::platform

#endif  // HANGDOG_CLIENT_PLATFORM_USER_FILES_H_
