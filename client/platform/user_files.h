// Files that belong to the user alone.
#ifndef HANGDOG_CLIENT_PLATFORM_USER_FILES_H_
#define HANGDOG_CLIENT_PLATFORM_USER_FILES_H_

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace hangdog::platform {

// Makes a file that no other user can read. ALREADY_EXISTS rather than replace one.
absl::Status CreatePrivateFile(const std::filesystem::path& path, std::string_view content);

// Whether it is a file, not a link to one, that is this user's and closed to all others.
bool IsPrivateFile(const std::filesystem::path& path);

// Where this user's programs keep what outlasts them. It need not exist.
std::optional<std::filesystem::path> UserStateFolder();

// The paths at which hangdog may keep a file of this name for this user, the best first.
std::vector<std::filesystem::path> PrivateFilePlaces(const std::string& name);

}  // namespace hangdog::platform

#endif  // HANGDOG_CLIENT_PLATFORM_USER_FILES_H_
