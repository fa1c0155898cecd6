#include <fcntl.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <optional>
#include <utility>

#include "common/os/private_files.h"

namespace hangdog::os {
namespace {

namespace fs = std::filesystem;

constexpr char kAcl[] = "system.posix_acl_access";
// How a user namespace shows an owner that it has no number for.
constexpr uid_t kUnmappedUser = 65534;

std::error_code LastError() { return {errno, std::generic_category()}; }

bool InUserNamespace() {
  uint64_t inside = 0;
  uint64_t outside = 0;
  uint64_t count = 0;
  return std::ifstream("/proc/self/uid_map") >> inside >> outside >> count && count != UINT32_MAX;
}

struct Folder {
  explicit Folder(fs::path canonical) : path(std::move(canonical)) { stat(path.c_str(), &info); }

  Folder parent() const { return Folder(path.parent_path()); }
  bool is_top() const { return !path.has_relative_path(); }
  bool is_mount() const { return parent().info.st_dev != info.st_dev; }
  uid_t owner() const { return info.st_uid; }
  bool has(mode_t bits) const { return (info.st_mode & bits) == bits; }
  // As /tmp is.
  bool is_shared() const { return has(S_ISVTX | S_IWOTH); }

  fs::path path;
  struct stat info{};
};

// Whether ShareWithOwner left it so.
bool WasMadeForAnother(const Folder& folder) {
  return (folder.info.st_mode & (S_ISVTX | 0777)) == 0777 ||
         (folder.has(0770) && getxattr(folder.path.c_str(), kAcl, nullptr, 0) > 0);
}

// As a job in a container leaves its output folder, for whoever has mounted the one above it.
bool WasLeftOpenByRoot(const Folder& folder) {
  return geteuid() == 0 && folder.has(S_IROTH | S_IXOTH) && !folder.is_shared() &&
         !folder.is_mount();
}

// Anyone can make a folder in /tmp, under the name that another is about to use.
bool MayBeDecoy(Folder folder) {
  std::error_code ignored;
  const fs::path here = fs::current_path(ignored);
  const uid_t owner = folder.owner();
  for (; !folder.is_top() && folder.owner() == owner; folder = folder.parent()) {
    const bool works_in_it = std::ranges::mismatch(folder.path, here).in1 == folder.path.end();
    if (works_in_it || folder.is_mount()) return false;
    if (folder.parent().is_shared()) return true;
  }
  return false;
}

// The folder whose owner is to read what `writer` has made at `path`, if that is another user.
std::optional<Folder> ForeignFolder(const fs::path& path, uid_t writer) {
  std::error_code error;
  Folder folder(fs::canonical(path, error).parent_path());
  if (error) return std::nullopt;
  while (folder.owner() == writer) {
    if (folder.is_top() || !(WasMadeForAnother(folder) || WasLeftOpenByRoot(folder))) {
      return std::nullopt;
    }
    folder = folder.parent();
  }
  // Root reads everything, but the root of a rootless container is an ordinary user outside it.
  if (folder.owner() == 0 && !InUserNamespace()) return std::nullopt;
  if (folder.is_shared() && (folder.owner() == 0 || !folder.is_mount())) return std::nullopt;
  return MayBeDecoy(folder) ? std::nullopt : std::optional(folder);
}

bool AddToAcl(int file, uid_t user, uint16_t rights) {
  constexpr auto kNobody = static_cast<uint32_t>(ACL_UNDEFINED_ID);
  const struct {
    posix_acl_xattr_header header;
    std::array<posix_acl_xattr_entry, 5> entries;
  } acl = {{POSIX_ACL_XATTR_VERSION},
           {{{ACL_USER_OBJ, rights, kNobody},
             {ACL_USER, rights, user},
             {ACL_GROUP_OBJ, 0, kNobody},
             {ACL_MASK, rights, kNobody},
             {ACL_OTHER, 0, kNobody}}}};
  return fsetxattr(file, kAcl, &acl, sizeof acl, 0) == 0;
}

// `file` is the new `path`, and is used so that a link put in its place leads nowhere.
void ShareWithOwner(int file, const fs::path& path) {
  // Not geteuid: NFS stores root's files as another user's.
  struct stat made{};
  if (fstat(file, &made) != 0) return;
  const std::optional<Folder> folder = ForeignFolder(path, made.st_uid);
  if (!folder) return;
  const bool is_folder = S_ISDIR(made.st_mode);
  if (folder->owner() != kUnmappedUser || !InUserNamespace()) {
    if (fchown(file, folder->owner(), folder->info.st_gid) == 0) {
      // A container may be allowed to give a file away, but not to use it afterwards.
      if (access(path.c_str(), W_OK) == 0 || fchown(file, made.st_uid, made.st_gid) != 0) return;
    }
    if (AddToAcl(file, folder->owner(), ACL_READ | ACL_WRITE | (is_folder ? ACL_EXECUTE : 0))) {
      return;
    }
  }
  // Only the mode is left, and it is used only where the owner has let every user in.
  if (folder->has(S_IRWXO) && !folder->is_shared()) fchmod(file, is_folder ? 0777 : 0644);
}

}  // namespace

std::error_code CreatePrivateFile(const fs::path& path, std::string_view content, Access access) {
  int file = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (file < 0) return LastError();
  // In the place of a standard stream that the user has closed, it would get other threads' logs.
  if (file <= STDERR_FILENO) close(std::exchange(file, fcntl(file, F_DUPFD_CLOEXEC, 3)));
  std::error_code error;
  while (!content.empty() && !error) {
    const ssize_t size = write(file, content.data(), content.size());
    if (size >= 0) {
      content.remove_prefix(size);
    } else if (errno != EINTR) {
      error = LastError();
    }
  }
  if (access == Access::kFolderOwnerToo) ShareWithOwner(file, path);
  if (close(file) != 0 && !error) error = LastError();
  if (error && access == Access::kThisUser) unlink(path.c_str());
  return error;
}

std::error_code CreatePrivateFolder(const fs::path& path, Access access) {
  if (mkdir(path.c_str(), 0700) != 0) return LastError();
  if (access == Access::kThisUser) return {};
  const int folder = open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  if (folder < 0) return LastError();
  ShareWithOwner(folder, path);
  close(folder);
  return {};
}

void MakePrivate(const fs::path& path) {
  std::error_code ignored;
  fs::permissions(path, fs::perms::group_all | fs::perms::others_all, fs::perm_options::remove,
                  ignored);
}

bool IsPrivateFile(const fs::path& path) {
  struct stat info{};
  return lstat(path.c_str(), &info) == 0 && S_ISREG(info.st_mode) && info.st_uid == geteuid() &&
         (info.st_mode & (S_IRWXG | S_IRWXO)) == 0;
}

bool IsOwnFolder(const fs::path& path) {
  struct stat info{};
  return lstat(path.c_str(), &info) == 0 && S_ISDIR(info.st_mode) && info.st_uid == geteuid();
}

}  // namespace hangdog::os
