#include "client/platform/files.h"

#include <algorithm>
#include <array>

#include "client/platform/windows/win32.h"

namespace hangdog::platform {
namespace {

constexpr size_t kMaxPathLength = 32768;

class Mapping final : public MappedFile {
 public:
  explicit Mapping(std::span<std::byte> bytes) : bytes_(bytes) {}
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() override { UnmapViewOfFile(bytes_.data()); }

  std::span<std::byte> bytes() const override { return bytes_; }

 private:
  std::span<std::byte> bytes_;
};

Handle OpenShared(const fs::path& path, DWORD access) {
  return Handle(CreateFileW(path.c_str(), access, kShareAll, nullptr, OPEN_EXISTING, 0, nullptr));
}

std::optional<uint64_t> SizeOf(HANDLE file) {
  LARGE_INTEGER size{};
  if (GetFileType(file) != FILE_TYPE_DISK || !GetFileSizeEx(file, &size)) return std::nullopt;
  return size.QuadPart;
}

}  // namespace

absl::StatusOr<std::unique_ptr<MappedFile>> MappedFile::Open(const fs::path& path) {
  const std::string failure = "cannot map " + Narrow(path.native());
  const Handle file = OpenShared(path, GENERIC_READ | GENERIC_WRITE);
  if (!file.is_open()) return OsError(GetLastError(), failure);
  const size_t size = SizeOf(file.get()).value_or(0);
  const Handle section(CreateFileMappingW(file.get(), nullptr, PAGE_READWRITE, 0, 0, nullptr));
  if (!section.is_open()) return OsError(GetLastError(), failure);
  void* start = MapViewOfFile(section.get(), FILE_MAP_WRITE, 0, 0, size);
  if (start == nullptr) return OsError(GetLastError(), failure);
  return std::make_unique<Mapping>(std::span(static_cast<std::byte*>(start), size));
}

std::optional<std::string> ReadFile(const fs::path& path, size_t limit) {
  const Handle file = OpenShared(path, GENERIC_READ);
  // A pipe or a device in the file's place could hold the caller.
  if (!file.is_open() || GetFileType(file.get()) != FILE_TYPE_DISK) return std::nullopt;
  std::string text;
  std::array<char, 16384> buffer;
  while (text.size() < limit) {
    DWORD size = std::min(buffer.size(), limit - text.size());
    if (!::ReadFile(file.get(), buffer.data(), size, &size, nullptr)) return std::nullopt;
    if (size == 0) break;
    text.append(buffer.data(), size);
  }
  return text;
}

fs::path ExecutablePath() {
  std::wstring name(kMaxPathLength, L'\0');
  name.resize(GetModuleFileNameW(nullptr, name.data(), name.size()));
  // Only a link is resolved, since that would also turn a mapped drive into a network path.
  if ((GetFileAttributesW(name.c_str()) & FILE_ATTRIBUTE_REPARSE_POINT) == 0) return name;
  const Handle file = OpenShared(name, 0);
  std::wstring target(kMaxPathLength, L'\0');
  target.resize(GetFinalPathNameByHandleW(file.get(), target.data(), target.size(), 0));
  if (target.starts_with(LR"(\\?\UNC\)")) return target.erase(2, 6);
  return target.starts_with(LR"(\\?\)") ? target.substr(4) : name;
}

std::optional<uint64_t> StderrFileSize() { return SizeOf(GetStdHandle(STD_ERROR_HANDLE)); }

void CloseOutputs() {
  CloseHandle(GetStdHandle(STD_OUTPUT_HANDLE));
  CloseHandle(GetStdHandle(STD_ERROR_HANDLE));
}

// The lock is that the file stays open, and that nobody else may write to it.
Handle LockFolder(const fs::path& folder) {
  Handle file(CreateFileW((folder / kOwnerFile).c_str(), GENERIC_WRITE, FILE_SHARE_READ, nullptr,
                          CREATE_NEW, 0, nullptr));
  const std::string pid = std::to_string(CurrentPid());
  DWORD written = 0;
  if (!WriteFile(file.get(), pid.data(), pid.size(), &written, nullptr)) return {};
  return file;
}

// Another user's folder cannot be entered, and so is unknown.
FolderOwner CheckOwner(const fs::path& folder) {
  // It may lead anywhere. This also catches a folder that is not there.
  if ((GetFileAttributesW(folder.c_str()) & FILE_ATTRIBUTE_REPARSE_POINT) != 0) {
    return FolderOwner::kUnknown;
  }
  const Handle lock = OpenShared(folder / kOwnerFile, GENERIC_WRITE);
  if (lock.is_open()) return FolderOwner::kDead;
  return GetLastError() == ERROR_SHARING_VIOLATION ? FolderOwner::kAlive : FolderOwner::kUnknown;
}

// A file that is open cannot be removed. The lock goes last, so that a sweep can finish the work.
bool TryRemoving(const fs::path& folder) {
  bool emptied = true;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    const fs::path& path = entry->path();
    if (path.filename() == kOwnerFile) continue;
    // Only an empty folder or a link goes this way, so no link is ever followed.
    if (DeleteFileW(path.c_str()) || RemoveDirectoryW(path.c_str())) continue;
    emptied = GetLastError() == ERROR_DIR_NOT_EMPTY && TryRemoving(path) && emptied;
  }
  if (!emptied) return false;
  DeleteFileW((folder / kOwnerFile).c_str());
  return RemoveDirectoryW(folder.c_str()) || GetLastError() == ERROR_FILE_NOT_FOUND;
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

std::optional<fs::path> UserStateFolder() {
  if (const auto local = GetVariable("LOCALAPPDATA")) return Wide(*local);
  return std::nullopt;
}

std::vector<fs::path> PrivateFilePlaces(const std::string& name) {
  const std::optional<fs::path> state = UserStateFolder();
  if (!state) return {};
  return {*state / "hangdog" / Wide(name)};
}

}  // namespace hangdog::platform
