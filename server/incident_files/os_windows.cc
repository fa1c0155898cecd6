// clang-format off: windows.h must come first.
#include <windows.h>
#include <sddl.h>
// clang-format on

#include <algorithm>
#include <array>
#include <string>

#include "server/incident_files/os.h"

namespace hangdog::render {
namespace {

namespace fs = std::filesystem;

std::error_code LastError() {
  const DWORD error = GetLastError();
  if (error == ERROR_ALREADY_EXISTS || error == ERROR_FILE_EXISTS) {
    return make_error_code(std::errc::file_exists);
  }
  return {static_cast<int>(error), std::system_category()};
}

// "S-1-5-21-...", or empty.
std::wstring ThisUser() {
  HANDLE token = nullptr;
  if (!OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &token)) return L"";
  struct {
    TOKEN_USER user;
    std::array<char, SECURITY_MAX_SID_SIZE> room;
  } answer{};
  DWORD size = 0;
  wchar_t* text = nullptr;
  const bool found = GetTokenInformation(token, TokenUser, &answer, sizeof answer, &size) &&
                     ConvertSidToStringSidW(answer.user.User.Sid, &text);
  std::wstring user = found ? text : L"";
  LocalFree(text);
  CloseHandle(token);
  return user;
}

// Calls `make` with attributes that let in this user alone, and inherit nothing.
template <typename Make>
std::error_code MakePrivate(Make make) {
  SECURITY_ATTRIBUTES attributes{.nLength = sizeof attributes};
  const std::wstring rule = L"D:P(A;OICI;FA;;;" + ThisUser() + L")";
  if (!ConvertStringSecurityDescriptorToSecurityDescriptorW(
          rule.c_str(), SDDL_REVISION_1, &attributes.lpSecurityDescriptor, nullptr)) {
    return LastError();
  }
  const std::error_code error = make(&attributes) ? std::error_code() : LastError();
  LocalFree(attributes.lpSecurityDescriptor);
  return error;
}

}  // namespace

std::error_code MakePrivateFile(const fs::path& path, std::string_view content) {
  HANDLE file = INVALID_HANDLE_VALUE;
  std::error_code error = MakePrivate([&](SECURITY_ATTRIBUTES* attributes) {
    file = CreateFileW(path.c_str(), GENERIC_WRITE, 0, attributes, CREATE_NEW, 0, nullptr);
    return file != INVALID_HANDLE_VALUE;
  });
  if (error) return error;
  while (!content.empty() && !error) {
    DWORD size = 0;
    if (!WriteFile(file, content.data(), std::min<size_t>(content.size(), 1 << 24), &size,
                   nullptr)) {
      error = LastError();
    }
    content.remove_prefix(size);
  }
  CloseHandle(file);
  return error;
}

std::error_code MakePrivateFolder(const fs::path& path) {
  return MakePrivate(
      [&](SECURITY_ATTRIBUTES* attributes) { return CreateDirectoryW(path.c_str(), attributes); });
}

std::tm LocalTime(std::time_t time) {
  std::tm local{};
  localtime_s(&local, &time);
  return local;
}

}  // namespace hangdog::render
