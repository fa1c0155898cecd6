// All that the client library needs of the operating system.
#ifndef HANGDOG_CLIENT_RANK_NATIVE_OS_H_
#define HANGDOG_CLIENT_RANK_NATIVE_OS_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "client/rank/probe/probe.h"

namespace hangdog::native::os {

struct Probe {
  decltype(&hangdog_probe_note) note;
  decltype(&hangdog_probe_record) record;
};

// Loads and opens the probe of the `hangdog run` that watches this process, so that the two always
// agree. If there is a run, but that fails, it sets `error`.
std::optional<Probe> OpenProbe(std::string& error);

int ProcessId();
int ParentId();
int ThreadId();
std::vector<int> ListThreads();

bool HasPythonInterpreter();

// Has exit call `handler` with its status, and keeps this code from being unloaded before then.
void OnExit(void (*handler)(int status));

// "std::runtime_error" for what typeid names it.
std::string Demangle(const char* name);

// Empty if it is not set. A setuid program gets none.
std::string Variable(const char* name);

// A local connection. The program may close its descriptor, and use the number for something else.
class Pipe {
 public:
  enum class Outcome : uint8_t { kDone, kBroken, kTimedOut };

  // Null if nobody listens.
  static std::unique_ptr<Pipe> Connect(const std::string& name);
  explicit Pipe(int descriptor);
  Pipe(const Pipe&) = delete;
  Pipe& operator=(const Pipe&) = delete;
  ~Pipe();

  // `timeout` bounds each pause, and zero means no limit.
  Outcome Write(std::string_view bytes, std::chrono::milliseconds timeout) const;
  Outcome Read(char* bytes, size_t size, std::chrono::milliseconds timeout) const;
  // False, and does nothing, in a forked child and once the program has closed the descriptor.
  bool Shutdown(int how) const;

 private:
  bool is_open() const;
  template <typename Step>
  Outcome Transfer(size_t size, int16_t event, std::chrono::milliseconds timeout, Step step) const;

  const int descriptor_;
  const std::pair<uint64_t, uint64_t> identity_;
  const int owner_ = ProcessId();
};

// A `hangdog relay`, which ends with this object or this process.
class Relay {
 public:
  // Runs the hangdog that `run_dir` belongs to, or else the one on PATH. Null, with `error` set, if
  // that fails.
  static std::unique_ptr<Relay> Start(const std::string& run_dir, std::string& error);
  // `pipe` is both its input and its output.
  Relay(int pid, std::unique_ptr<Pipe> pipe) : pid_(pid), pipe_(std::move(pipe)) {}
  ~Relay();

  const std::string& pipe_name() const { return name_; }

 private:
  const int pid_;
  const std::unique_ptr<Pipe> pipe_;
  std::string name_;
};

}  // namespace hangdog::native::os

#endif  // HANGDOG_CLIENT_RANK_NATIVE_OS_H_
