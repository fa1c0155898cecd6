// File operations that std::filesystem lacks.
#ifndef HANGDOG_CLIENT_PLATFORM_FILES_H_
#define HANGDOG_CLIENT_PLATFORM_FILES_H_

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "absl/status/statusor.h"

namespace hangdog::platform {

// A whole file, mapped for reading and writing, and shared with whoever else maps it.
class MappedFile {
 public:
  static absl::StatusOr<std::unique_ptr<MappedFile>> Open(const std::filesystem::path& path);
  virtual ~MappedFile() = default;
  virtual std::span<std::byte> bytes() const = 0;
};

// At most the first `limit` bytes of a file; nothing if it cannot be read.
std::optional<std::string> ReadFile(const std::filesystem::path& path, size_t limit = 1 << 20);

// The running executable, with links resolved.
std::filesystem::path ExecutablePath();

// The size of the file that stderr goes to; nothing for a terminal or a pipe.
std::optional<uint64_t> StderrFileSize();

// For a process about to exit. A thread that is stuck on a mount would keep stdout and stderr open,
// and their readers waiting.
void CloseOutputs();

}  // namespace hangdog::platform

#endif  // HANGDOG_CLIENT_PLATFORM_FILES_H_
