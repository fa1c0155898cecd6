#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include "client/platform/posix.h"
#include "client/platform/subprocess.h"
#include "client/platform/user_files.h"

namespace hangdog::platform {

absl::Status CreatePrivateFile(const std::filesystem::path& path, std::string_view content) {
  const std::string what = "cannot write " + path.string();
  const Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file.is_open()) {
    return errno == EEXIST ? absl::AlreadyExistsError(what) : OsError(errno, what);
  }
  errno = ENOSPC;
  if (write(file.get(), content.data(), content.size()) == std::ssize(content)) {
    return absl::OkStatus();
  }
  const int error = errno;
  unlink(path.c_str());
  return OsError(error, what);
}

std::optional<std::filesystem::path> UserStateFolder() {
  if (const auto chosen = GetVariable("XDG_STATE_HOME")) return *chosen;
  if (const auto home = GetVariable("HOME")) return std::filesystem::path(*home) / ".local/state";
  return std::nullopt;
}

}  // namespace hangdog::platform
