// Private temporary folders that can be told from those of processes that have died.
#ifndef HANGDOG_CLIENT_PLATFORM_OWNED_FOLDER_H_
#define HANGDOG_CLIENT_PLATFORM_OWNED_FOLDER_H_

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/platform/process.h"

namespace hangdog::platform {

// Holds one hidden file of its own, ".owner".
class OwnedFolder {
 public:
  // Makes a folder that only this user can enter, named `prefix` and six random characters.
  static absl::StatusOr<std::unique_ptr<OwnedFolder>> Create(const std::filesystem::path& parent,
                                                             const std::string& prefix);
  // Removes the folder and all that it holds.
  virtual ~OwnedFolder() = default;
  virtual const std::filesystem::path& path() const = 0;

  // The live process that made `folder`, if there is one.
  static std::optional<Pid> OwnerOf(const std::filesystem::path& folder);

  // Removes the folders that Create made for this user, and whose owners have died.
  static void Sweep(const std::filesystem::path& parent, const std::string& prefix);

  // Removes a folder in its owner's stead. On Windows it waits a little for files that are open.
  static void Remove(const std::filesystem::path& folder);
};

// A folder whose files are kept in memory, if the OS has one. It need not exist.
std::optional<std::filesystem::path> MemoryFolder();

// Whether a write to a mapped file in `folder` is sure to succeed once its space is reserved. On
// Linux only a file system in memory promises that, and elsewhere a failure would raise SIGBUS.
bool IsSafeToMapIn(const std::filesystem::path& folder);

// The folders for temporary files, the user's choice first. They need not exist.
std::vector<std::filesystem::path> TemporaryFolders();

}  // namespace hangdog::platform

#endif  // HANGDOG_CLIENT_PLATFORM_OWNED_FOLDER_H_
