// The life of a command that has been started, and of the agent beside it.
//
// The two ends speak in lines. To the agent:
//   command PID               the command has started
//   interrupted               the job has been told to end, so exits are no faults
//   reaped PID CODE SIGNAL    the command or an adopted orphan has ended
//   finish                    the command has exited; exit once no rank is alive
// From the agent:
//   alive                     about every second
//   ended                     it is about to end processes
//   done                      it is about to exit, as it should
#ifndef HANGDOG_CLIENT_LAUNCH_SUPERVISOR_H_
#define HANGDOG_CLIENT_LAUNCH_SUPERVISOR_H_

#include <filesystem>
#include <optional>

#include "client/platform/job_host.h"

namespace hangdog::launch {

// The command failed because hangdog ended a job.
inline constexpr int kEndedByHangdog = 124;

// Passes signals on until the command and the agent have exited, ends what an interrupted or ended
// job leaves behind, and returns the status to exit with. Without an agent the job runs unwatched.
int Supervise(platform::JobHost& host, platform::Pid command, std::optional<platform::Pid> agent,
              const std::filesystem::path& run_folder);

}  // namespace hangdog::launch

#endif  // HANGDOG_CLIENT_LAUNCH_SUPERVISOR_H_
