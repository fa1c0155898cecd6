// `hangdog status` and `hangdog dump`, less their flags. Each returns the exit status.
#ifndef HANGDOG_CLI_JOB_VIEWER_H_
#define HANGDOG_CLI_JOB_VIEWER_H_

#include <string>

#include "client/rpc/connection.h"

namespace hangdog::cli {

struct ViewOptions {
  // With no address, this user's runs on this machine are meant.
  rpc::Endpoint endpoint;
  // Empty, and 0, for any.
  std::string job;
  int run_pid = 0;
  bool json = false;
  bool watch = false;
};

int ShowStatus(const ViewOptions& options);

int ShowStacks(const ViewOptions& options);

}  // namespace hangdog::cli

#endif  // HANGDOG_CLI_JOB_VIEWER_H_
