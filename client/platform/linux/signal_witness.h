// Nothing outside this folder includes this.
#ifndef HANGDOG_CLIENT_PLATFORM_LINUX_SIGNAL_WITNESS_H_
#define HANGDOG_CLIENT_PLATFORM_LINUX_SIGNAL_WITNESS_H_

#include "client/platform/linux/posix.h"
#include "client/platform/process.h"

namespace hangdog::platform {

// A signal does not say whether it was sent to one process or to its whole group, as notebooks,
// shells and schedulers do. Passing on the second kind would deliver it twice, and a second Ctrl-C
// cuts short the checkpoint that the first began. The witness is an idle child in the group that
// nobody has a reason to signal by itself: what it receives, all have received.
class SignalWitness {
 public:
  // The child ends when this process does.
  SignalWitness();

  // 0 if it could not be started.
  Pid pid() const { return pid_; }

  // Whether the witness was sent `signal` by `sender` too. False if it cannot say.
  bool Saw(int signal, Pid sender);

 private:
  Descriptor link_;
  Pid pid_ = 0;
};

}  // namespace hangdog::platform

#endif  // HANGDOG_CLIENT_PLATFORM_LINUX_SIGNAL_WITNESS_H_
