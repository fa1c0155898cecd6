#include "client/platform/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "client/platform/linux/mapping_guard.h"
#include "client/platform/linux/posix.h"

namespace hangdog::platform {
namespace {

class Mapping final : public MappedFile {
 public:
  explicit Mapping(std::span<std::byte> bytes) : bytes_(bytes), guard_(bytes) {}
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() override { munmap(bytes_.data(), bytes_.size()); }

  std::span<std::byte> bytes() const override { return bytes_; }

 private:
  std::span<std::byte> bytes_;
  MappingGuard guard_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<MappedFile>> MappedFile::Open(const std::filesystem::path& path) {
  const std::string failure = "cannot map " + path.string();
  const Descriptor file(open(path.c_str(), O_RDWR | O_CLOEXEC));
  struct stat info{};
  if (!file.is_open() || fstat(file.get(), &info) != 0) return OsError(errno, failure);
  const auto size = static_cast<size_t>(info.st_size);
  void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (start == MAP_FAILED) return OsError(errno, failure);
  return std::make_unique<Mapping>(std::span(static_cast<std::byte*>(start), size));
}

std::optional<std::string> ReadFile(const std::filesystem::path& path, size_t limit) {
  // O_NONBLOCK, so that a named pipe in the file's place cannot hold the caller.
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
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

std::filesystem::path ExecutablePath() {
  std::error_code error;
  return std::filesystem::read_symlink("/proc/self/exe", error);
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

}  // namespace hangdog::platform
