#include <windows.h>
// It needs the one above.
#include <aclapi.h>

#include "client/platform/ownership.h"

namespace hangdog::platform {

bool IsThisUsers(const std::filesystem::path& folder) {
  // Every bit is set for a path that is not there.
  const DWORD attributes = GetFileAttributesW(folder.c_str());
  if ((attributes & FILE_ATTRIBUTE_REPARSE_POINT) != 0 ||
      (attributes & FILE_ATTRIBUTE_DIRECTORY) == 0) {
    return false;
  }
  PSID owner = nullptr;
  PSECURITY_DESCRIPTOR descriptor = nullptr;
  if (GetNamedSecurityInfoW(folder.c_str(), SE_FILE_OBJECT, OWNER_SECURITY_INFORMATION, &owner,
                            nullptr, nullptr, nullptr, &descriptor) != ERROR_SUCCESS) {
    return false;
  }
  // What an administrator makes belongs to that group.
  BOOL is_member = FALSE;
  const bool is_mine =
      owner != nullptr && CheckTokenMembership(nullptr, owner, &is_member) != 0 && is_member != 0;
  LocalFree(descriptor);
  return is_mine;
}

}  // namespace hangdog::platform
