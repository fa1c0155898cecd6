// Each system's part of OwnedFolder. Nothing outside this folder includes it.
#ifndef HANGDOG_CLIENT_PLATFORM_FOLDER_MARK_H_
#define HANGDOG_CLIENT_PLATFORM_FOLDER_MARK_H_

#include <cstdint>
#include <filesystem>

namespace hangdog::platform {

// Holds the owner's pid. The owner keeps a hold on it that, unlike a pid, ends with the process and
// means the same in every container.
inline constexpr char kMark[] = ".owner";

enum class Ownership : uint8_t { kUnknown, kLive, kAbandoned };

// Unknown for another user's folder, and for a link.
Ownership OwnershipOf(const std::filesystem::path& folder);

// Removes what can be removed without waiting. Returns whether the folder has gone.
bool TryRemoving(const std::filesystem::path& folder);

}  // namespace hangdog::platform

#endif  // HANGDOG_CLIENT_PLATFORM_FOLDER_MARK_H_
