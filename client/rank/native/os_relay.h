// What the store needs of the operating system.
#ifndef HANGDOG_CLIENT_RANK_NATIVE_OS_RELAY_H_
#define HANGDOG_CLIENT_RANK_NATIVE_OS_RELAY_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace hangdog::native::os {

// Empty if it is not set. A setuid program gets none.
std::string Variable(const char* name);

// The local line to a relay.
class Pipe {
 public:
  enum class Outcome : uint8_t { kDone, kBroken, kSilent };

  // Null if nobody listens.
  static std::unique_ptr<Pipe> Connect(const std::string& name);
  virtual ~Pipe() = default;

  // `patience` bounds each pause, and zero means no limit.
  virtual Outcome Write(std::string_view bytes, std::chrono::milliseconds patience) = 0;
  virtual Outcome Read(char* bytes, size_t size, std::chrono::milliseconds patience) = 0;
};

// A `hangdog relay`, which ends with this object or this process.
class Relay {
 public:
  // Runs the hangdog that `run_dir` belongs to, or else the one on PATH. Null, with `error` set, if
  // that fails.
  static std::unique_ptr<Relay> Start(const std::string& run_dir, std::string& error);
  virtual ~Relay() = default;

  virtual std::string pipe_name() const = 0;
};

}  // namespace hangdog::native::os

#endif  // HANGDOG_CLIENT_RANK_NATIVE_OS_RELAY_H_
