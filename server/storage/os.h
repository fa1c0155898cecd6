// What the state needs of the operating system.
#ifndef HANGDOG_SERVER_STORAGE_OS_H_
#define HANGDOG_SERVER_STORAGE_OS_H_

#include <filesystem>

namespace hangdog::storage::os {

// Makes an empty file, unless there is one, that no other user has had a moment to open.
void CreatePrivateFile(const std::filesystem::path& path);

// Closes a file or folder to other users, where it exists and its file system can.
void MakePrivate(const std::filesystem::path& path);

// Whether it is known to belong to this user.
bool IsOwn(const std::filesystem::path& path);

}  // namespace hangdog::storage::os

#endif  // HANGDOG_SERVER_STORAGE_OS_H_
