// Tells this user's folders from those that others have left in a shared place.
#ifndef HANGDOG_CLIENT_PLATFORM_OWNERSHIP_H_
#define HANGDOG_CLIENT_PLATFORM_OWNERSHIP_H_

#include <filesystem>

namespace hangdog::platform {

// Whether it is a folder, not a link to one, and this user's.
bool IsThisUsers(const std::filesystem::path& folder);

}  // namespace hangdog::platform

#endif  // HANGDOG_CLIENT_PLATFORM_OWNERSHIP_H_
