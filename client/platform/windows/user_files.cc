#include "client/platform/files.h"
#include "client/platform/subprocess.h"
#include "client/platform/windows/win32.h"

namespace hangdog::platform {

absl::Status CreatePrivateFile(const std::filesystem::path& path, std::string_view content) {
  const std::string what = "cannot write " + Narrow(path.native());
  absl::StatusOr<OnlyThisUser> access = OnlyThisUser::Create();
  if (!access.ok()) return access.status();
  Handle file(
      CreateFileW(path.c_str(), GENERIC_WRITE, 0, access->attributes(), CREATE_NEW, 0, nullptr));
  if (!file.is_open()) return OsError(GetLastError(), what);
  DWORD written = 0;
  if (WriteFile(file.get(), content.data(), content.size(), &written, nullptr)) {
    return absl::OkStatus();
  }
  const DWORD error = GetLastError();
  file.Close();
  DeleteFileW(path.c_str());
  return OsError(error, what);
}

// No other user can put a file in the one place that PrivateFilePlaces gives.
bool IsPrivateFile(const std::filesystem::path& path) {
  // Every bit is set for a path that is not there.
  return (GetFileAttributesW(path.c_str()) &
          (FILE_ATTRIBUTE_REPARSE_POINT | FILE_ATTRIBUTE_DIRECTORY)) == 0;
}

std::optional<std::filesystem::path> UserStateFolder() {
  if (const auto local = GetVariable("LOCALAPPDATA")) return Wide(*local);
  return std::nullopt;
}

std::vector<std::filesystem::path> PrivateFilePlaces(const std::string& name) {
  const std::optional<std::filesystem::path> state = UserStateFolder();
  if (!state) return {};
  return {*state / "hangdog" / Wide(name)};
}

}  // namespace hangdog::platform
