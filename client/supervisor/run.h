// `hangdog run`: starts a command with an agent beside it.
#ifndef HANGDOG_CLIENT_SUPERVISOR_RUN_H_
#define HANGDOG_CLIENT_SUPERVISOR_RUN_H_

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "client/platform/job_control.h"

namespace hangdog::supervisor {

struct RunOptions {
  // Not empty.
  std::vector<std::string> command;
  // For `hangdog agent`, beside its folder and root.
  std::vector<std::string> agent_flags;
  // 0 if not given.
  int gpus_per_rank = 0;
  bool nccl_plugin = false;
  bool observe_only = false;
  // For the command, whether or not it can be watched.
  platform::EnvironmentChanges environment;
};

// Returns the status to exit with. If watching cannot be set up, the user is told and the command
// runs all the same. Call it once, from a process with one thread.
int Run(const RunOptions& options);

// For a command that has been started: passes signals on until it and the agent have exited, and
// returns the status to exit with. It ends no process of the job. Without an agent the job runs
// unwatched. The two speak in the lines that client/agent/agent.h lists.
int Supervise(platform::JobControl& host, platform::Pid command, std::optional<platform::Pid> agent,
              const std::filesystem::path& run_folder);

}  // namespace hangdog::supervisor

#endif  // HANGDOG_CLIENT_SUPERVISOR_RUN_H_
