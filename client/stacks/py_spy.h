// The parts of ReadPythonStacks that need no running process.
#ifndef HANGDOG_CLIENT_STACKS_PY_SPY_H_
#define HANGDOG_CLIENT_STACKS_PY_SPY_H_

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "client/platform/process.h"
#include "hangdog/v1/incident.pb.h"

namespace hangdog::stacks {

// The message of ReadPythonStacks' kDeadlineExceeded.
inline constexpr char kPySpyTimedOut[] = "py-spy did not answer in time";

// $HANGDOG_PY_SPY, else the one in the Python environment that holds `package`, else one on PATH.
std::optional<std::filesystem::path> FindPySpy(const std::filesystem::path& package);

struct PythonThread {
  v1::ThreadStack stack;
  // threading.get_ident()
  uint64_t handle = 0;
};

// Reads the output of `py-spy dump --json`, and puts the main thread first. Empty if it is not
// such output.
std::vector<PythonThread> ParsePySpyDump(const std::string& json, platform::ThreadId main_thread);

}  // namespace hangdog::stacks

#endif  // HANGDOG_CLIENT_STACKS_PY_SPY_H_
