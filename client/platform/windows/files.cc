#include "client/platform/files.h"

#include <algorithm>
#include <array>

#include "client/platform/windows/win32.h"

namespace hangdog::platform {
namespace {

constexpr size_t kLongestPath = 32768;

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

Handle OpenShared(const std::filesystem::path& path, DWORD access) {
  return Handle(CreateFileW(path.c_str(), access, kShareAll, nullptr, OPEN_EXISTING, 0, nullptr));
}

std::optional<uint64_t> SizeOf(HANDLE file) {
  LARGE_INTEGER size{};
  if (GetFileType(file) != FILE_TYPE_DISK || !GetFileSizeEx(file, &size)) return std::nullopt;
  return size.QuadPart;
}

}  // namespace

absl::StatusOr<std::unique_ptr<MappedFile>> MappedFile::Open(const std::filesystem::path& path) {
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

std::optional<std::string> ReadFile(const std::filesystem::path& path, size_t limit) {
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

std::filesystem::path ExecutablePath() {
  std::wstring name(kLongestPath, L'\0');
  name.resize(GetModuleFileNameW(nullptr, name.data(), name.size()));
  // Only a link is resolved, since that would also turn a mapped drive into a network path.
  if ((GetFileAttributesW(name.c_str()) & FILE_ATTRIBUTE_REPARSE_POINT) == 0) return name;
  const Handle file = OpenShared(name, 0);
  std::wstring target(kLongestPath, L'\0');
  target.resize(GetFinalPathNameByHandleW(file.get(), target.data(), target.size(), 0));
  if (target.starts_with(LR"(\\?\UNC\)")) return target.erase(2, 6);
  return target.starts_with(LR"(\\?\)") ? target.substr(4) : name;
}

std::optional<uint64_t> StderrFileSize() { return SizeOf(GetStdHandle(STD_ERROR_HANDLE)); }

void CloseOutputs() {
  CloseHandle(GetStdHandle(STD_OUTPUT_HANDLE));
  CloseHandle(GetStdHandle(STD_ERROR_HANDLE));
}

}  // namespace hangdog::platform
