// What Windows says of all its processes at one moment.
#ifndef HANGDOG_CLIENT_PLATFORM_WINDOWS_PROCESS_LIST_H_
#define HANGDOG_CLIENT_PLATFORM_WINDOWS_PROCESS_LIST_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "client/platform/process.h"

namespace hangdog::platform {

struct ListedThread {
  ThreadId id = 0;
  absl::Duration cpu;
};

// The figures that Wine makes up are absent there.
struct ListedProcess {
  // 0 once the parent has gone, even if another process has its pid now.
  Pid parent = 0;
  std::string name;
  absl::Duration cpu;
  std::optional<uint64_t> committed_bytes;
  // Through files and pipes.
  std::optional<uint64_t> io_bytes;
  std::optional<Writes> writes;
  // Through requests to devices, which is how sockets work. Only a rise means anything.
  std::optional<uint64_t> other_bytes;
  // Oldest first.
  std::vector<ListedThread> threads;
};

using ProcessList = std::map<Pid, ListedProcess>;

// A list takes milliseconds to make, so one that is young enough is given again. That also lets a
// process's figures be compared with its threads'.
inline constexpr absl::Duration kMaxListAge = absl::Milliseconds(60);
std::shared_ptr<const ProcessList> ListProcesses(absl::Duration max_age = kMaxListAge);

// Finds a process that has only just started too.
std::optional<ListedProcess> FindListedProcess(Pid pid, absl::Duration max_age = kMaxListAge);

}  // namespace hangdog::platform

#endif  // HANGDOG_CLIENT_PLATFORM_WINDOWS_PROCESS_LIST_H_
