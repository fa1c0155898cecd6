// Reading the kernel's files of named numbers. Nothing outside this folder includes it.
#ifndef HANGDOG_CLIENT_PLATFORM_COUNTERS_H_
#define HANGDOG_CLIENT_PLATFORM_COUNTERS_H_

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace hangdog::platform {

// A file of lines such as "oom_kill 2" or "MemTotal:  64 kB". Sizes are given in bytes.
class Counters {
 public:
  explicit Counters(const std::filesystem::path& file);

  std::optional<uint64_t> Find(const std::string& name) const;
  // 0 for what is absent.
  uint64_t operator[](const std::string& name) const { return Find(name).value_or(0); }

 private:
  // Searched on demand, since only a few of the lines are ever wanted.
  std::string text_;
};

// A file that holds one number. Nothing for any other, such as one that says "max".
std::optional<uint64_t> ReadNumber(const std::filesystem::path& file);

// `amount` less `part`, or 0: the kernel's figures are not all of the same instant.
inline uint64_t Less(uint64_t amount, uint64_t part) { return amount > part ? amount - part : 0; }

}  // namespace hangdog::platform

#endif  // HANGDOG_CLIENT_PLATFORM_COUNTERS_H_
