#include "client/platform/files.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <pwd.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>

#include "client/platform/linux/posix.h"
#include "common/os/private_files.h"

namespace hangdog::platform {

std::optional<std::string> ReadFile(const fs::path& path, size_t limit) {
  // O_NONBLOCK, so that a named pipe in the file's place cannot hold the caller.
  const Handle file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  if (!file.is_open()) return std::nullopt;
  std::string text;
  std::array<char, 16384> buffer;
  while (text.size() < limit) {
    const ssize_t size =
        read(file.get(), buffer.data(), std::min(buffer.size(), limit - text.size()));
    if (size == 0) break;
    if (size > 0) {
      text.append(buffer.data(), static_cast<size_t>(size));
    } else if (errno != EINTR) {
      return std::nullopt;
    }
  }
  return text;
}

fs::path ExecutablePath() {
  std::error_code error;
  return fs::read_symlink("/proc/self/exe", error);
}

std::optional<uint64_t> StderrFileSize() {
  struct stat info{};
  if (fstat(STDERR_FILENO, &info) != 0 || !S_ISREG(info.st_mode)) return std::nullopt;
  return info.st_size;
}

void CloseOutputs() {
  close(STDOUT_FILENO);
  close(STDERR_FILENO);
}

// The file gets its name last, so that no sweep finds it unlocked. Where there are no locks the
// folder is still of use, and goes without.
Handle LockFolder(const fs::path& folder) {
  const fs::path draft = folder / ".new";
  Handle file(open(draft.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (WriteNonBlocking(file.get(), std::to_string(getpid())) <= 0) return {};
  if (flock(file.get(), LOCK_EX) != 0) return file;
  return rename(draft.c_str(), (folder / kOwnerFile).c_str()) == 0 ? std::move(file) : Handle();
}

FolderOwner CheckOwner(const fs::path& folder) {
  if (!os::IsOwnFolder(folder)) return FolderOwner::kUnknown;
  const Handle lock(open((folder / kOwnerFile).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!lock.is_open()) return FolderOwner::kUnknown;
  if (flock(lock.get(), LOCK_SH | LOCK_NB) == 0) return FolderOwner::kDead;
  return errno == EWOULDBLOCK ? FolderOwner::kAlive : FolderOwner::kUnknown;
}

bool TryRemoving(const fs::path& folder) {
  std::error_code error;
  fs::remove_all(folder, error);
  return !error;
}

std::optional<fs::path> MemoryFolder() { return "/dev/shm"; }

bool IsSafeToMapIn(const fs::path& folder) {
  struct statfs info{};
  return statfs(folder.c_str(), &info) == 0 &&
         (info.f_type == TMPFS_MAGIC || info.f_type == RAMFS_MAGIC);
}

std::vector<fs::path> TemporaryFolders() {
  std::vector<fs::path> folders;
  if (const auto chosen = GetVariable("TMPDIR")) folders.emplace_back(*chosen);
  folders.emplace_back("/tmp");
  return folders;
}

std::optional<fs::path> UserStateFolder() {
  if (const auto chosen = GetVariable("XDG_STATE_HOME")) return *chosen;
  if (const auto home = GetVariable("HOME")) return fs::path(*home) / ".local/state";
  // A service may have no HOME, and must agree with its user's shell.
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 16384> strings{};
  getpwuid_r(geteuid(), &entry, strings.data(), strings.size(), &found);
  if (found == nullptr) return std::nullopt;
  return fs::path(entry.pw_dir) / ".local/state";
}

std::vector<fs::path> PrivateFilePlaces(const std::string& name) {
  std::vector<fs::path> places;
  if (const auto state = UserStateFolder()) places.push_back(*state / "hangdog" / name);
  // A container's user often has no home. TMPDIR would differ from one job to the next.
  places.emplace_back("/tmp/.hangdog-" + name + "-" + std::to_string(geteuid()));
  return places;
}

}  // namespace hangdog::platform
