// File operations that std::filesystem lacks, and the places where hangdog keeps its files.
#ifndef HANGDOG_CLIENT_PLATFORM_FILES_H_
#define HANGDOG_CLIENT_PLATFORM_FILES_H_

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/platform/handle.h"
#include "client/platform/process.h"

namespace hangdog::platform {

// A whole file, mapped for reading and writing, and shared with whoever else maps it. Touching a
// page that the file has lost raises no signal.
class MappedFile {
 public:
  static absl::StatusOr<std::unique_ptr<MappedFile>> Open(const std::filesystem::path& path);
  virtual ~MappedFile() = default;
  virtual std::span<std::byte> bytes() const = 0;
};

// At most the first `limit` bytes of a file; nothing if it cannot be read.
std::optional<std::string> ReadFile(const std::filesystem::path& path, size_t limit = 1 << 20);

// The running executable, with links resolved.
std::filesystem::path ExecutablePath();

// The size of the file that stderr goes to; nothing for a terminal or a pipe.
std::optional<uint64_t> StderrFileSize();

// For a process about to exit. A thread that is stuck on a mount would keep stdout and stderr open,
// and their readers waiting.
void CloseOutputs();

// A private temporary folder that can be told from those of processes that have died. It holds one
// hidden file of its own, ".owner".
class OwnedFolder {
 public:
  // Makes a folder that only this user can enter, named `prefix` and six random characters.
  static absl::StatusOr<std::unique_ptr<OwnedFolder>> Create(const std::filesystem::path& parent,
                                                             const std::string& prefix);
  // Removes the folder and all that it holds.
  ~OwnedFolder();
  const std::filesystem::path& path() const { return path_; }

  // The live process that made `folder`, if there is one.
  static std::optional<Pid> OwnerOf(const std::filesystem::path& folder);

  // Removes the folders that Create made for this user, and whose owners have died.
  static void Sweep(const std::filesystem::path& parent, const std::string& prefix);

  // Removes a folder in its owner's stead. On Windows it waits a little for files that are open.
  static void Remove(const std::filesystem::path& folder);

 private:
  explicit OwnedFolder(std::filesystem::path path);

  const std::filesystem::path path_;
  Handle lock_;
};

// A folder whose files are kept in memory, if the OS has one. It need not exist.
std::optional<std::filesystem::path> MemoryFolder();

// Whether a write to a mapped file in `folder` is sure to succeed once its space is reserved. On
// Linux only a file system in memory promises that, and elsewhere a failure would raise SIGBUS.
bool IsSafeToMapIn(const std::filesystem::path& folder);

// The folders for temporary files, the user's choice first. They need not exist.
std::vector<std::filesystem::path> TemporaryFolders();

// os::CreatePrivateFile, with an error for the user: ALREADY_EXISTS rather than replace a file.
absl::Status CreatePrivateFile(const std::filesystem::path& path, std::string_view content);

// Where this user's programs keep what outlasts them. It need not exist.
std::optional<std::filesystem::path> UserStateFolder();

// The paths at which hangdog may keep a file of this name for this user, the best first.
std::vector<std::filesystem::path> PrivateFilePlaces(const std::string& name);

}  // namespace hangdog::platform

#endif  // HANGDOG_CLIENT_PLATFORM_FILES_H_
