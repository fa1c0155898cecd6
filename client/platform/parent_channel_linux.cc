#include <sys/resource.h>
#include <unistd.h>

#include <csignal>

#include "client/platform/line_stream.h"
#include "client/platform/parent_channel.h"

namespace hangdog::platform {

ParentChannel::ParentChannel()
    : stream_(std::make_unique<LineStream>(STDIN_FILENO, STDOUT_FILENO)) {}

void BecomeBackgroundService() {
  for (const int signal : {SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU,
                           SIGPIPE, SIGTTOU, SIGXFSZ}) {
    std::signal(signal, SIG_IGN);
  }
  // They were blocked until now, and ignoring them has dropped those that came meanwhile.
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  // If this was inherited as ignored, children would leave no exit status.
  std::signal(SIGCHLD, SIG_DFL);
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
}

}  // namespace hangdog::platform
