#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

#include "client/platform/channels.h"
#include "client/platform/line_stream.h"
#include "client/platform/system.h"

namespace hangdog::platform {
namespace {

std::atomic<bool> has_stop_signal = false;

}  // namespace

ParentChannel::ParentChannel()
    : stream_(std::make_unique<LineStream>(STDIN_FILENO, STDOUT_FILENO)) {}

void BecomeBackgroundService() {
  for (const int signal :
       {SIGQUIT, SIGHUP, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU, SIGPIPE, SIGTTOU, SIGXFSZ}) {
    std::signal(signal, SIG_IGN);
  }
  for (const int signal : {SIGINT, SIGTERM}) {
    if (std::signal(signal, SIG_IGN) == SIG_IGN) continue;
    std::signal(signal, [](int /*signal*/) { has_stop_signal = true; });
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

bool TakeStopSignal() { return has_stop_signal.exchange(false); }

}  // namespace hangdog::platform
