// The life of a command that has been started, and of the agent beside it.
//
// The two speak in the lines that client/agent/agent.h lists.
#ifndef HANGDOG_CLIENT_SUPERVISOR_SUPERVISOR_H_
#define HANGDOG_CLIENT_SUPERVISOR_SUPERVISOR_H_

#include <filesystem>
#include <optional>

#include "client/platform/job_control.h"

namespace hangdog::supervisor {

// The command failed because hangdog ended a job.
inline constexpr int kEndedByHangdog = 124;

// Passes signals on until the command and the agent have exited, and returns the status to exit
// with. It ends no process of the job. Without an agent the job runs unwatched.
int Supervise(platform::JobControl& host, platform::Pid command, std::optional<platform::Pid> agent,
              const std::filesystem::path& run_folder);

}  // namespace hangdog::supervisor

#endif  // HANGDOG_CLIENT_SUPERVISOR_SUPERVISOR_H_
