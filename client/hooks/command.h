// Runs the command of --on-incident.
#ifndef HANGDOG_CLIENT_HOOKS_COMMAND_H_
#define HANGDOG_CLIENT_HOOKS_COMMAND_H_

#include <string>

#include "absl/status/status.h"
#include "hangdog/v1/view.pb.h"

namespace hangdog::hooks {

// Gives it the incident's file, in the system's shell, and waits for up to a minute.
absl::Status RunCommand(const std::string& command, const v1::Notification& notification);

// Kills all descendants of this process.
void KillCommands();

}  // namespace hangdog::hooks

#endif  // HANGDOG_CLIENT_HOOKS_COMMAND_H_
