// The hidden subcommands through which hangdog has a child of its own do what is risky, and their
// bodies. cli/helper_commands.cc connects the two.
#ifndef HANGDOG_CLIENT_GPU_HELPER_COMMANDS_H_
#define HANGDOG_CLIENT_GPU_HELPER_COMMANDS_H_

#include <string>
#include <vector>

#include "absl/time/time.h"
#include "client/platform/process.h"

namespace hangdog::doctor {

// SECONDS [VARIABLE...]
inline constexpr char kListGpusCommand[] = "internal-list-gpus";
// SECONDS
inline constexpr char kGpuMemoryCommand[] = "internal-gpu-memory";
// PID
inline constexpr char kPrivateBytesCommand[] = "internal-private-bytes";
// SECONDS. Its body is in gpu_state.h.
inline constexpr char kGpuStateCommand[] = "internal-gpu-state";
// Runs until its stdin closes. Its body is in gpu_faults.h.
inline constexpr char kGpuFaultsCommand[] = "internal-gpu-faults";

// A SECONDS argument.
std::string SecondsArgument(absl::Duration duration);

// Why a child that was not timed out gave no answer: "the query died of SIGSEGV".
std::string QueryEndingText(platform::ExitStatus exit);

// The first two give up after `limit`, so that they do not linger if their parent has gone. They
// end the process themselves, as a driver can hang in its exit handlers too.

// Prints the driver's part of a GpuInventory as a line of JSON, and then again with NVML's part,
// so that a failing NVML loses nothing else.
[[noreturn]] void ListGpusAndExit(absl::Duration limit, const std::vector<std::string>& unset);

// Prints a HostMemory, with a pool for each GPU, as a line of JSON.
[[noreturn]] void PrintGpuMemoryAndExit(absl::Duration limit);

// Returns the exit status.
int PrintPrivateBytes(platform::Pid pid);

}  // namespace hangdog::doctor

#endif  // HANGDOG_CLIENT_GPU_HELPER_COMMANDS_H_
