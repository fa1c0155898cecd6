// Starting processes on Windows.
#ifndef HANGDOG_CLIENT_PLATFORM_WINDOWS_SPAWN_H_
#define HANGDOG_CLIENT_PLATFORM_WINDOWS_SPAWN_H_

#include <string>
#include <vector>

#include "client/platform/process.h"
#include "client/platform/subprocess.h"
#include "client/platform/windows/win32.h"

namespace hangdog::platform {

// The exit code of a process that hangdog has killed, as a shell gives it for SIGKILL.
inline constexpr int kKilledExitCode = 137;

struct Child {
  Pid pid = 0;
  Handle process;
};

// Nothing while the process lives.
std::optional<ExitStatus> ExitOf(HANDLE process);

// A Job Object whose processes end when its last handle closes. One may ask to break away from it.
absl::StatusOr<Handle> CreateJob(const std::wstring& name = L"");

// From now on, the job's processes outlive its last handle.
void KeepJobOnClose(HANDLE job);

// The name of the job in which `supervisor` keeps its command.
std::wstring JobName(Pid supervisor);

std::vector<Pid> ListJobMembers(HANDLE job);

// Starts a program of our own choosing with these standard streams (null for the null device) and
// no other handle. It is born in `job`, unless that is null, and ignores Ctrl-C.
absl::StatusOr<Child> SpawnHelper(const std::vector<std::string>& argv,
                                  const EnvironmentChanges& environment, HANDLE job, HANDLE in,
                                  HANDLE out, HANDLE err);

// Starts the user's command, found as cmd would, with all that this process was started with.
absl::StatusOr<Child> SpawnCommand(const std::vector<std::string>& argv,
                                   const EnvironmentChanges& environment, HANDLE job);

}  // namespace hangdog::platform

#endif  // HANGDOG_CLIENT_PLATFORM_WINDOWS_SPAWN_H_
