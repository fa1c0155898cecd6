#include <random>

#include "client/platform/files.h"
#include "client/platform/folder_mark.h"
#include "client/platform/subprocess.h"
#include "client/platform/system.h"
#include "client/platform/windows/win32.h"

namespace hangdog::platform {

namespace fs = std::filesystem;

// Another user's folder cannot be entered, and so is unknown.
Ownership OwnershipOf(const fs::path& folder) {
  // It may lead anywhere. This also catches a folder that is not there.
  if ((GetFileAttributesW(folder.c_str()) & FILE_ATTRIBUTE_REPARSE_POINT) != 0) {
    return Ownership::kUnknown;
  }
  const fs::path path = folder / kMark;
  const Handle mark(
      CreateFileW(path.c_str(), GENERIC_WRITE, kShareAll, nullptr, OPEN_EXISTING, 0, nullptr));
  if (mark.is_open()) return Ownership::kAbandoned;
  return GetLastError() == ERROR_SHARING_VIOLATION ? Ownership::kLive : Ownership::kUnknown;
}

// A file that is open cannot be removed. The mark goes last, so that a sweep can finish the work.
bool TryRemoving(const fs::path& folder) {
  bool emptied = true;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    const fs::path& path = entry->path();
    if (path.filename() == kMark) continue;
    // Only an empty folder or a link goes this way, so no link is ever followed.
    if (DeleteFileW(path.c_str()) || RemoveDirectoryW(path.c_str())) continue;
    emptied = GetLastError() == ERROR_DIR_NOT_EMPTY && TryRemoving(path) && emptied;
  }
  if (!emptied) return false;
  DeleteFileW((folder / kMark).c_str());
  return RemoveDirectoryW(folder.c_str()) || GetLastError() == ERROR_FILE_NOT_FOUND;
}

namespace {

// For processes that are dying to let go of their files.
constexpr absl::Duration kPatience = absl::Seconds(2);

// It keeps the mark open, and lets nobody else write.
class WindowsFolder final : public OwnedFolder {
 public:
  explicit WindowsFolder(fs::path path) : path_(std::move(path)) {}
  WindowsFolder(const WindowsFolder&) = delete;
  WindowsFolder& operator=(const WindowsFolder&) = delete;
  ~WindowsFolder() override {
    mark_.Close();
    Remove(path_);
  }

  const fs::path& path() const override { return path_; }

  bool Mark() {
    mark_ = Handle(CreateFileW((path_ / kMark).c_str(), GENERIC_WRITE, FILE_SHARE_READ, nullptr,
                               CREATE_NEW, 0, nullptr));
    const std::string pid = std::to_string(CurrentPid());
    DWORD written = 0;
    return WriteFile(mark_.get(), pid.data(), pid.size(), &written, nullptr);
  }

 private:
  fs::path path_;
  Handle mark_;
};

std::string RandomLetters() {
  // Names that differ only in case are the same here.
  constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyz0123456789";
  std::random_device random;
  std::string letters(6, ' ');
  for (char& letter : letters) letter = kLetters[random() % kLetters.size()];
  return letters;
}

}  // namespace

absl::StatusOr<std::unique_ptr<OwnedFolder>> OwnedFolder::Create(const fs::path& parent,
                                                                 const std::string& prefix) {
  const std::string failure = "cannot write in " + Narrow(parent.native());
  std::error_code error;
  const fs::path base = fs::absolute(parent, error);
  if (error) return OsError(ERROR_INVALID_NAME, failure);
  absl::StatusOr<OnlyThisUser> access = OnlyThisUser::Create();
  if (!access.ok()) return access.status();
  while (true) {
    const fs::path path = base / Wide(prefix + RandomLetters());
    if (!CreateDirectoryW(path.c_str(), access->attributes())) {
      if (GetLastError() == ERROR_ALREADY_EXISTS) continue;
      return OsError(GetLastError(), failure);
    }
    auto folder = std::make_unique<WindowsFolder>(path);
    if (!folder->Mark()) return absl::UnavailableError(failure);
    return folder;
  }
}

void OwnedFolder::Remove(const fs::path& folder) {
  const absl::Time deadline = MonotonicNow() + kPatience;
  while (!TryRemoving(folder) && MonotonicNow() < deadline) Sleep(50);
}

std::optional<fs::path> MemoryFolder() { return std::nullopt; }

// A mapping gives its file all of its space at once.
bool IsSafeToMapIn(const fs::path& /*folder*/) { return true; }

std::vector<fs::path> TemporaryFolders() {
  std::vector<fs::path> folders;
  // In the order that Python tries them.
  for (const char* variable : {"TMPDIR", "TEMP", "TMP"}) {
    if (const auto chosen = GetVariable(variable)) folders.emplace_back(Wide(*chosen));
  }
  if (const auto own = GetVariable("LOCALAPPDATA")) folders.emplace_back(Wide(*own + "\\Temp"));
  folders.emplace_back(Wide(GetVariable("SystemRoot").value_or("C:\\Windows") + "\\Temp"));
  return folders;
}

}  // namespace hangdog::platform
