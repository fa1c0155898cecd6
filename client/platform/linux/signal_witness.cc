#include "client/platform/linux/signal_witness.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>

#include "client/platform/files.h"
#include "client/platform/linux/procfs.h"

namespace hangdog::platform {
namespace {

constexpr std::string_view kName = "signal-witness";
// A scheduler signals the processes of a job one by one.
constexpr absl::Duration kSpread = absl::Milliseconds(30);
constexpr absl::Duration kAnswerTimeout = absl::Seconds(1);

struct Sighting {
  int signal = 0;
  // -1 if the signal did not come.
  Pid sender = -1;
};

// Otherwise `pkill hangdog` would reach the witness, and be taken for a signal to the group.
void DropParentsName() {
  prctl(PR_SET_NAME, std::string(kName).c_str());
  const size_t size = ReadFile("/proc/self/cmdline", 64 << 20).value_or("").size();
  if (size == 0) return;
  std::fill_n(program_invocation_name, size, '\0');
  kName.copy(program_invocation_name, size - 1);
}

[[noreturn]] void Serve(int link) {
  sigset_t signals;
  sigfillset(&signals);
  sigprocmask(SIG_SETMASK, &signals, nullptr);
  DropParentsName();
  for (const int fd : procfs::ListNumbers("/proc/self/fd")) {
    if (fd != link) close(fd);
  }
  Sighting sighting;
  while (recv(link, &sighting, sizeof sighting, 0) > 0) {
    sigemptyset(&signals);
    sigaddset(&signals, sighting.signal);
    siginfo_t info{};
    const timespec timeout = absl::ToTimespec(kSpread);
    if (sigtimedwait(&signals, &info, &timeout) > 0) sighting.sender = info.si_pid;
    send(link, &sighting, sizeof sighting, MSG_NOSIGNAL);
  }
  _exit(0);
}

}  // namespace

SignalWitness::SignalWitness() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) return;
  link_ = Descriptor(ends[0]);
  const Descriptor far_end(ends[1]);
  const pid_t child = fork();
  if (child == 0) {
    link_.Close();
    Serve(far_end.get());
  }
  pid_ = std::max(child, 0);
}

bool SignalWitness::Saw(int signal, Pid sender) {
  Sighting sighting{.signal = signal};
  pollfd answer{.fd = link_.get(), .events = POLLIN};
  if (send(link_.get(), &sighting, sizeof sighting, MSG_NOSIGNAL | MSG_DONTWAIT) < 0 ||
      !Poll({&answer, 1}, kAnswerTimeout) ||
      recv(link_.get(), &sighting, sizeof sighting, 0) <= 0) {
    // A late answer would be taken for that to the next question.
    link_.Close();
    return false;
  }
  return sighting.sender == sender;
}

}  // namespace hangdog::platform
