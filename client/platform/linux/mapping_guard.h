#ifndef HANGDOG_CLIENT_PLATFORM_LINUX_MAPPING_GUARD_H_
#define HANGDOG_CLIENT_PLATFORM_LINUX_MAPPING_GUARD_H_

// Touching a mapped page raises SIGBUS if its file has been cut short, or its file system is full.

#include <cstddef>
#include <span>

namespace hangdog::platform {

// While it lives, such a page of `bytes` turns into a private one of zeros instead. Linux only.
class MappingGuard {
 public:
  explicit MappingGuard(std::span<std::byte> bytes);
  MappingGuard(const MappingGuard&) = delete;
  MappingGuard& operator=(const MappingGuard&) = delete;
  ~MappingGuard();

  struct Range;

 private:
  Range* range_;
};

}  // namespace hangdog::platform

#endif  // HANGDOG_CLIENT_PLATFORM_LINUX_MAPPING_GUARD_H_
