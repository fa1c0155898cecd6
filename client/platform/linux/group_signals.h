// Tells a signal to this process from one to its whole group.
#ifndef HANGDOG_CLIENT_PLATFORM_LINUX_GROUP_SIGNALS_H_
#define HANGDOG_CLIENT_PLATFORM_LINUX_GROUP_SIGNALS_H_

#include "client/platform/handle.h"
#include "client/platform/process.h"

namespace hangdog::platform {

// A signal does not say whether it was sent to one process or to its whole group, as notebooks,
// shells and schedulers do. Passing on the second kind would deliver it twice, and a second Ctrl-C
// cuts short the checkpoint that the first began. So this keeps an idle child in the group.
// Nobody has a reason to signal that child alone: what it receives, all have received.
class GroupSignalDetector {
 public:
  // The child ends when this process does.
  GroupSignalDetector();

  // 0 if it could not be started.
  Pid pid() const { return pid_; }

  // Whether the child was sent `signal` by `sender` too. False if it cannot say.
  bool Received(int signal, Pid sender);

 private:
  Handle socket_;
  Pid pid_ = 0;
};

}  // namespace hangdog::platform

#endif  // HANGDOG_CLIENT_PLATFORM_LINUX_GROUP_SIGNALS_H_
