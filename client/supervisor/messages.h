// What the user is told when a command cannot be started.
#ifndef HANGDOG_CLIENT_SUPERVISOR_MESSAGES_H_
#define HANGDOG_CLIENT_SUPERVISOR_MESSAGES_H_

#include <string>
#include <vector>

#include "absl/status/status.h"

namespace hangdog::supervisor {

struct StartFailure {
  // 127 if there is no such program, else 126, as in a shell.
  int exit_status = 0;
  // One line that names the fix.
  std::string message;
};

StartFailure ExplainStartFailure(const std::vector<std::string>& command,
                                 const absl::Status& error);

}  // namespace hangdog::supervisor

#endif  // HANGDOG_CLIENT_SUPERVISOR_MESSAGES_H_
