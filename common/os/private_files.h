// Files and folders that are closed to other users from the moment that they exist.
#ifndef HANGDOG_COMMON_OS_PRIVATE_FILES_H_
#define HANGDOG_COMMON_OS_PRIVATE_FILES_H_

#include <cstdint>
#include <filesystem>
#include <string_view>
#include <system_error>

namespace hangdog::os {

enum class Access : uint8_t {
  // For secrets. A file that cannot be written whole is removed again.
  kThisUser,
  // For reports. On Linux, whoever owns the folder around it has access too, since that is who
  // mounted the folder into a container.
  kFolderOwnerToo,
};

// Both fail with std::errc::file_exists if the name is taken.
std::error_code CreatePrivateFile(const std::filesystem::path& path, std::string_view content,
                                  Access access = Access::kThisUser);
std::error_code CreatePrivateFolder(const std::filesystem::path& path,
                                    Access access = Access::kThisUser);

// Creates `path` and the folders above it, where they are missing.
std::error_code CreatePrivateFolders(const std::filesystem::path& path,
                                     Access access = Access::kThisUser);

// Closes a file or folder to other users, if it exists and its file system can.
void MakePrivate(const std::filesystem::path& path);

// Whether it is a file, not a link to one, that is this user's and closed to all others.
bool IsPrivateFile(const std::filesystem::path& path);

// Whether it is a folder, not a link to one, and this user's.
bool IsOwnFolder(const std::filesystem::path& path);

}  // namespace hangdog::os

#endif  // HANGDOG_COMMON_OS_PRIVATE_FILES_H_
