#include <fcntl.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "client/platform/files.h"
#include "client/platform/linux/posix.h"
#include "client/platform/subprocess.h"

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

bool IsPrivateFile(const std::filesystem::path& path) {
  struct stat info{};
  return lstat(path.c_str(), &info) == 0 && S_ISREG(info.st_mode) && info.st_uid == geteuid() &&
         (info.st_mode & (S_IRWXG | S_IRWXO)) == 0;
}

std::optional<std::filesystem::path> UserStateFolder() {
  if (const auto chosen = GetVariable("XDG_STATE_HOME")) return *chosen;
  if (const auto home = GetVariable("HOME")) return std::filesystem::path(*home) / ".local/state";
  // A service may have no HOME, and must agree with its user's shell.
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 16384> strings{};
  getpwuid_r(geteuid(), &entry, strings.data(), strings.size(), &found);
  if (found == nullptr) return std::nullopt;
  return std::filesystem::path(entry.pw_dir) / ".local/state";
}

std::vector<std::filesystem::path> PrivateFilePlaces(const std::string& name) {
  std::vector<std::filesystem::path> places;
  if (const auto state = UserStateFolder()) places.push_back(*state / "hangdog" / name);
  // A container's user often has no home. TMPDIR would differ from one job to the next.
  places.emplace_back("/tmp/.hangdog-" + name + "-" + std::to_string(geteuid()));
  return places;
}

}  // namespace hangdog::platform
