#include "client/platform/subprocess.h"
#include "client/platform/user_files.h"
#include "client/platform/win32.h"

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

std::optional<std::filesystem::path> UserStateFolder() {
  if (const auto local = GetVariable("LOCALAPPDATA")) return Wide(*local);
  return std::nullopt;
}

}  // namespace hangdog::platform
