#include "client/platform/windows/win32.h"
// After windows.h.
#include <aclapi.h>
#include <sddl.h>

#include "client/platform/files.h"

namespace hangdog::platform {
namespace {

bool IsMe(PSID owner) {
  // What an administrator makes belongs to that group. Wine looks only among the groups.
  if (BOOL member = FALSE; CheckTokenMembership(nullptr, owner, &member) && member) return true;
  wchar_t* text = nullptr;
  if (!ConvertSidToStringSidW(owner, &text)) return false;
  const bool same = Narrow(text) == UserOf(GetCurrentProcess());
  LocalFree(text);
  return same;
}

}  // namespace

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
  const bool is_mine = owner != nullptr && IsMe(owner);
  LocalFree(descriptor);
  return is_mine;
}

}  // namespace hangdog::platform
