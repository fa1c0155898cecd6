#include "client/platform/linux/group_signals.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>

#include "client/platform/linux/posix.h"
#include "client/platform/linux/procfs.h"

namespace hangdog::platform {
namespace {

constexpr std::string_view kChildName = "signal-detector";
// A scheduler signals the processes of a job one by one.
constexpr absl::Duration kMaxSignalDelay = absl::Milliseconds(30);
constexpr absl::Duration kAnswerTimeout = absl::Seconds(1);

struct SignalQuery {
  int signal = 0;
  // -1 if the signal did not come.
  Pid sender = -1;
};

// Otherwise `pkill hangdog` would reach the child, and be taken for a signal to the group.
void DropParentsName() {
  prctl(PR_SET_NAME, std::string(kChildName).c_str());
  const size_t size = ReadFile("/proc/self/cmdline", 64 << 20).value_or("").size();
  if (size == 0) return;
  std::fill_n(program_invocation_name, size, '\0');
  kChildName.copy(program_invocation_name, size - 1);
}

[[noreturn]] void AnswerQueries(int socket) {
  sigset_t signals;
  sigfillset(&signals);
  sigprocmask(SIG_SETMASK, &signals, nullptr);
  DropParentsName();
  for (const int fd : procfs::ListNumbers("/proc/self/fd")) {
    if (fd != socket) close(fd);
  }
  SignalQuery query;
  while (recv(socket, &query, sizeof query, 0) > 0) {
    sigemptyset(&signals);
    sigaddset(&signals, query.signal);
    siginfo_t info{};
    const timespec timeout = absl::ToTimespec(kMaxSignalDelay);
    if (sigtimedwait(&signals, &info, &timeout) > 0) query.sender = info.si_pid;
    send(socket, &query, sizeof query, MSG_NOSIGNAL);
  }
  _exit(0);
}

}  // namespace

GroupSignalDetector::GroupSignalDetector() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) return;
  socket_ = Handle(ends[0]);
  const Handle far_end(ends[1]);
  const pid_t child = fork();
  if (child == 0) {
    socket_.Close();
    AnswerQueries(far_end.get());
  }
  pid_ = std::max(child, 0);
}

bool GroupSignalDetector::Received(int signal, Pid sender) {
  SignalQuery query{.signal = signal};
  if (send(socket_.get(), &query, sizeof query, MSG_NOSIGNAL | MSG_DONTWAIT) < 0 ||
      !Poll(socket_.get(), POLLIN, kAnswerTimeout) ||
      recv(socket_.get(), &query, sizeof query, 0) <= 0) {
    // A late answer would be taken for that to the next question.
    socket_.Close();
    return false;
  }
  return query.sender == sender;
}

}  // namespace hangdog::platform
