// What the portable code of this folder and that of each system share. Nothing else includes it.
#ifndef HANGDOG_CLIENT_PLATFORM_INTERNAL_H_
#define HANGDOG_CLIENT_PLATFORM_INTERNAL_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/platform/handle.h"

namespace hangdog::platform {

namespace fs = std::filesystem;

// The status for an errno or a Windows error. Its message is `what`, a colon and the OS's words.
absl::Status OsError(int error, std::string_view what);

// The system's figures are not all of the same instant, so a part can exceed its whole.
inline uint64_t SubtractOrZero(uint64_t whole, uint64_t part) {
  return whole > part ? whole - part : 0;
}

// No child inherits either end.
struct Pipe {
  static absl::StatusOr<Pipe> Create();
  Handle reader;
  Handle writer;
};

// Holds the pid of an OwnedFolder's owner. The owner keeps a lock on it that, unlike a pid, ends
// with the process and means the same in every container.
inline constexpr char kOwnerFile[] = ".owner";

// Creates and locks that file. Not open after a failure.
Handle LockFolder(const fs::path& folder);

enum class FolderOwner : uint8_t { kUnknown, kAlive, kDead };

// Unknown for another user's folder, and for a link.
FolderOwner CheckOwner(const fs::path& folder);

// Removes what can be removed without waiting. Returns whether the folder has gone.
bool TryRemoving(const fs::path& folder);

// At least one address, or an error as from ResolveName. It cannot be cancelled.
absl::StatusOr<std::vector<std::string>> LookUpAddresses(const std::string& name);

}  // namespace hangdog::platform

#endif  // HANGDOG_CLIENT_PLATFORM_INTERNAL_H_
