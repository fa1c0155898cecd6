// Running another program to its end.
#ifndef HANGDOG_CLIENT_PLATFORM_SUBPROCESS_H_
#define HANGDOG_CLIENT_PLATFORM_SUBPROCESS_H_

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/platform/process.h"
#include "client/platform/system.h"

namespace hangdog::platform {

struct ProgramOptions {
  EnvironmentChanges environment;
  // After this long the program is killed, with all that it has started.
  absl::Duration timeout = absl::Seconds(30);
  // How much of the start of each stream is kept.
  size_t output_limit = size_t{16} << 20;
  // It is killed with this process, unless it has children of its own to see to. On Windows they
  // all are.
  bool dies_with_caller = true;
};

struct ProgramResult {
  bool ok() const { return !timed_out && exit.signal == 0 && exit.code == 0; }

  ExitStatus exit;
  bool timed_out = false;
  std::string out;
  std::string err;
};

// Runs `argv` with no shell and an empty stdin; a bare name is looked up on PATH. An error means
// that it could not be started: kNotFound, kPermissionDenied or another. Safe in any thread.
absl::StatusOr<ProgramResult> RunProgram(const std::vector<std::string>& argv,
                                         const ProgramOptions& options = {});

// The executable file that `name` stands for: itself if it has a folder part, else one on PATH.
std::optional<std::filesystem::path> FindProgram(const std::string& name);

}  // namespace hangdog::platform

#endif  // HANGDOG_CLIENT_PLATFORM_SUBPROCESS_H_
