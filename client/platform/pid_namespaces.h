// Finding a process from the numbers that it knows itself by. They differ from ours if it is in
// another PID namespace, which Windows does not have.
#ifndef HANGDOG_CLIENT_PLATFORM_PID_NAMESPACES_H_
#define HANGDOG_CLIENT_PLATFORM_PID_NAMESPACES_H_

#include <cstdint>
#include <filesystem>
#include <optional>

#include "client/platform/process.h"

namespace hangdog::platform {

struct LocalPid {
  Pid pid = 0;
  // The namespace's inode; 0 for that of this process.
  uint64_t pid_namespace = 0;

  bool operator==(const LocalPid&) const = default;
};

// For a process that has recorded its pid and its namespace's inode in `mapped_file`. The inode is
// 0 if it could not tell.
LocalPid LocalPidOf(Pid pid, uint64_t inode, const std::filesystem::path& mapped_file);

enum class Presence : uint8_t {
  kFound,
  // Of a namespace that cannot be seen into, every process seems so.
  kGone,
  // There is such a process, or may be, but it cannot be read.
  kHidden,
};

struct Located {
  Presence presence = Presence::kGone;
  // Our number for it if it was found, else its own.
  Pid pid = 0;
};

Located Locate(LocalPid local);

// Our number for the thread that the process `pid` knows as `local`.
std::optional<ThreadId> LocateThread(Pid pid, ThreadId local);

// Whether the process can be seen to have this file mapped. Windows never says so.
bool HasMapped(Pid pid, const std::filesystem::path& file);

}  // namespace hangdog::platform

#endif  // HANGDOG_CLIENT_PLATFORM_PID_NAMESPACES_H_
