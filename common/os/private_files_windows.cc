#include "common/os/user_only_windows.h"
// After windows.h.
#include <aclapi.h>
#include <sddl.h>

#include <algorithm>
#include <array>

#include "common/os/private_files.h"

namespace hangdog::os {
namespace {

namespace fs = std::filesystem;

std::error_code LastError() {
  const DWORD error = GetLastError();
  if (error == ERROR_ALREADY_EXISTS || error == ERROR_FILE_EXISTS) {
    return make_error_code(std::errc::file_exists);
  }
  return {static_cast<int>(error), std::system_category()};
}

std::string SidText(PSID sid) {
  char* buffer = nullptr;
  if (!ConvertSidToStringSidA(sid, &buffer)) return "";
  std::string text = buffer;
  LocalFree(buffer);
  return text;
}

bool IsThisUser(PSID owner) {
  // What an administrator makes belongs to that group. Wine looks only among the groups.
  if (BOOL member = FALSE; CheckTokenMembership(nullptr, owner, &member) && member) return true;
  const std::string text = SidText(owner);
  return !text.empty() && text == CurrentUserSid();
}

// Every bit is set for a path that is not there, so that reads as a link.
DWORD KindOf(const fs::path& path) {
  return GetFileAttributesW(path.c_str()) &
         (FILE_ATTRIBUTE_REPARSE_POINT | FILE_ATTRIBUTE_DIRECTORY);
}

}  // namespace

std::string CurrentUserSid() {
  HANDLE token = nullptr;
  if (!OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &token)) return "";
  struct {
    TOKEN_USER user;
    std::array<char, SECURITY_MAX_SID_SIZE> room;
  } answer{};
  DWORD size = 0;
  const bool found = GetTokenInformation(token, TokenUser, &answer, sizeof answer, &size);
  CloseHandle(token);
  return found ? SidText(answer.user.User.Sid) : "";
}

UserOnly::UserOnly() {
  const std::string rule = "D:P(A;OICI;FA;;;" + CurrentUserSid() + ")";
  if (ConvertStringSecurityDescriptorToSecurityDescriptorA(
          rule.c_str(), SDDL_REVISION_1, &attributes_.lpSecurityDescriptor, nullptr)) {
    descriptor_.reset(attributes_.lpSecurityDescriptor, LocalFree);
  }
}

std::error_code CreatePrivateFile(const fs::path& path, std::string_view content, Access access) {
  UserOnly user;
  if (!user.ok()) return LastError();
  HANDLE file =
      CreateFileW(path.c_str(), GENERIC_WRITE, 0, user.attributes(), CREATE_NEW, 0, nullptr);
  if (file == INVALID_HANDLE_VALUE) return LastError();
  std::error_code error;
  for (DWORD size = 0; !content.empty() && !error; content.remove_prefix(size)) {
    size = std::min<size_t>(content.size(), 1 << 24);
    if (!WriteFile(file, content.data(), size, &size, nullptr)) error = LastError();
  }
  CloseHandle(file);
  if (error && access == Access::kThisUser) DeleteFileW(path.c_str());
  return error;
}

std::error_code CreatePrivateFolder(const fs::path& path, Access /*access*/) {
  UserOnly user;
  if (!user.ok() || !CreateDirectoryW(path.c_str(), user.attributes())) return LastError();
  return {};
}

void MakePrivate(const fs::path& path) {
  UserOnly user;
  if (!user.ok()) return;
  SetFileSecurityW(path.c_str(), DACL_SECURITY_INFORMATION,
                   user.attributes()->lpSecurityDescriptor);
}

// hangdog keeps such files only under LOCALAPPDATA, where no other user can put one.
bool IsPrivateFile(const fs::path& path) { return KindOf(path) == 0; }

bool IsOwnFolder(const fs::path& path) {
  PSID owner = nullptr;
  PSECURITY_DESCRIPTOR descriptor = nullptr;
  if (KindOf(path) != FILE_ATTRIBUTE_DIRECTORY ||
      GetNamedSecurityInfoW(path.c_str(), SE_FILE_OBJECT, OWNER_SECURITY_INFORMATION, &owner,
                            nullptr, nullptr, nullptr, &descriptor) != ERROR_SUCCESS) {
    return false;
  }
  const bool is_own = owner != nullptr && IsThisUser(owner);
  LocalFree(descriptor);
  return is_own;
}

}  // namespace hangdog::os
