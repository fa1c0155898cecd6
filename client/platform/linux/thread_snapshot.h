// The registers and stacks of another process's threads.
#ifndef HANGDOG_CLIENT_PLATFORM_LINUX_THREAD_SNAPSHOT_H_
#define HANGDOG_CLIENT_PLATFORM_LINUX_THREAD_SNAPSHOT_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "client/platform/process.h"

namespace hangdog::platform {

struct ThreadSnapshot {
  ThreadId id = 0;
  uint64_t program_counter = 0;
  // Those that are known, by their DWARF numbers.
  std::map<int, uint64_t> registers;
  uint64_t stack_address = 0;
  std::string stack;
};

// Threads that may not be read are left out. Each thread is paused only while its stack is copied,
// and not at all if it could notice. `only` is 0 for all threads.
std::vector<ThreadSnapshot> SnapshotThreads(Pid pid, ThreadId only);

// In /proc, such a pause looks like a debugger's.
class PauseDetector {
 public:
  PauseDetector();
  // Whether this program has had any thread paused since then.
  bool SawPause() const;

 private:
  uint64_t ended_before_;
};

}  // namespace hangdog::platform

#endif  // HANGDOG_CLIENT_PLATFORM_LINUX_THREAD_SNAPSHOT_H_
