#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>

#include "client/platform/files.h"
#include "client/platform/folder_mark.h"
#include "client/platform/linux/posix.h"
#include "client/platform/subprocess.h"

namespace hangdog::platform {

namespace fs = std::filesystem;

Ownership OwnershipOf(const fs::path& folder) {
  if (!IsThisUsers(folder)) return Ownership::kUnknown;
  const Descriptor mark(open((folder / kMark).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!mark.is_open()) return Ownership::kUnknown;
  if (flock(mark.get(), LOCK_SH | LOCK_NB) == 0) return Ownership::kAbandoned;
  return errno == EWOULDBLOCK ? Ownership::kLive : Ownership::kUnknown;
}

bool TryRemoving(const fs::path& folder) {
  std::error_code error;
  fs::remove_all(folder, error);
  return !error;
}

namespace {

// Its hold on the mark is a lock.
class LinuxFolder final : public OwnedFolder {
 public:
  explicit LinuxFolder(fs::path path) : path_(std::move(path)) {}
  LinuxFolder(const LinuxFolder&) = delete;
  LinuxFolder& operator=(const LinuxFolder&) = delete;
  ~LinuxFolder() override {
    mark_.Close();
    Remove(path_);
  }

  const fs::path& path() const override { return path_; }

  // The mark gets its name last, so that no sweep finds it unlocked. Where there are no locks the
  // folder is still of use, and goes without.
  bool Mark() {
    const fs::path draft = path_ / ".new";
    mark_ = Descriptor(open(draft.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
    if (WriteWithoutHarm(mark_.get(), std::to_string(getpid())) <= 0) return false;
    return flock(mark_.get(), LOCK_EX) != 0 || rename(draft.c_str(), (path_ / kMark).c_str()) == 0;
  }

 private:
  fs::path path_;
  Descriptor mark_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<OwnedFolder>> OwnedFolder::Create(const fs::path& parent,
                                                                 const std::string& prefix) {
  const std::string failure = "cannot write in " + parent.string();
  std::error_code error;
  std::string name = (fs::absolute(parent, error) / (prefix + "XXXXXX")).string();
  if (error) return OsError(error.value(), failure);
  if (mkdtemp(name.data()) == nullptr) return OsError(errno, failure);
  auto folder = std::make_unique<LinuxFolder>(name);
  if (!folder->Mark()) return absl::UnavailableError(failure);
  return folder;
}

void OwnedFolder::Remove(const fs::path& folder) { TryRemoving(folder); }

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

}  // namespace hangdog::platform
