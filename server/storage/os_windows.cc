// clang-format off: windows.h must come first.
#include <windows.h>
#include <sddl.h>
// clang-format on

#include <array>
#include <string>

#include "server/storage/os.h"

namespace hangdog::storage::os {
namespace {

// Not the files' owner, which for an elevated program is the group of administrators.
std::wstring UserSid() {
  alignas(TOKEN_USER) std::array<char, sizeof(TOKEN_USER) + SECURITY_MAX_SID_SIZE> user{};
  HANDLE token = nullptr;
  DWORD size = 0;
  wchar_t* text = nullptr;
  if (!OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &token)) return L"";
  if (GetTokenInformation(token, TokenUser, user.data(), user.size(), &size)) {
    ConvertSidToStringSidW(reinterpret_cast<TOKEN_USER*>(user.data())->User.Sid, &text);
  }
  CloseHandle(token);
  std::wstring sid = text == nullptr ? L"" : text;
  LocalFree(text);
  return sid;
}

// All rights for this user alone, on a folder's contents too, and none taken from above.
class UserOnly {
 public:
  UserOnly() {
    const std::wstring rule = L"D:P(A;OICI;FA;;;" + UserSid() + L")";
    ConvertStringSecurityDescriptorToSecurityDescriptorW(rule.c_str(), SDDL_REVISION_1,
                                                         &descriptor_, nullptr);
  }
  UserOnly(const UserOnly&) = delete;
  UserOnly& operator=(const UserOnly&) = delete;
  ~UserOnly() { LocalFree(descriptor_); }

  PSECURITY_DESCRIPTOR get() const { return descriptor_; }

 private:
  PSECURITY_DESCRIPTOR descriptor_ = nullptr;
};

}  // namespace

void CreatePrivateFile(const std::filesystem::path& path) {
  const UserOnly access;
  SECURITY_ATTRIBUTES attributes{sizeof attributes, access.get(), FALSE};
  HANDLE file = CreateFileW(path.c_str(), GENERIC_WRITE, 0, &attributes, CREATE_NEW, 0, nullptr);
  if (file != INVALID_HANDLE_VALUE) CloseHandle(file);
}

void MakePrivate(const std::filesystem::path& path) {
  SetFileSecurityW(path.c_str(), DACL_SECURITY_INFORMATION, UserOnly().get());
}

bool IsOwn(const std::filesystem::path& /*path*/) { return false; }

}  // namespace hangdog::storage::os
