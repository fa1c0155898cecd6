#include "client/platform/linux/posix.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <thread>

#include "absl/strings/str_cat.h"

namespace hangdog::platform {

int AboveStandardStreams(int fd) {
  if (fd < 0 || fd > STDERR_FILENO) return fd;
  const int copy = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  close(fd);
  return copy;
}

Handle::Handle(int raw) : raw_(AboveStandardStreams(raw)) {}

void Handle::Close() {
  if (is_open()) close(std::exchange(raw_, kNoHandle));
}

absl::StatusOr<Pipe> Pipe::Create() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return OsError(errno, "cannot make a pipe");
  return Pipe{.reader = Handle(ends[0]), .writer = Handle(ends[1])};
}

absl::Status OsError(int error, std::string_view what) {
  absl::StatusCode code = absl::StatusCode::kUnavailable;
  if (error == ENOENT) code = absl::StatusCode::kNotFound;
  if (error == EACCES || error == EPERM) code = absl::StatusCode::kPermissionDenied;
  return {code, std::string(what) + ": " + std::generic_category().message(error)};
}

ExitStatus DecodeWaitStatus(int status) {
  if (WIFSIGNALED(status)) return {.signal = WTERMSIG(status)};
  return {.code = WEXITSTATUS(status)};
}

bool Poll(std::span<pollfd> fds, absl::Duration timeout) {
  const timespec limit =
      absl::ToTimespec(std::clamp(timeout, absl::ZeroDuration(), absl::Hours(24)));
  return ppoll(fds.data(), fds.size(), &limit, nullptr) > 0;
}

bool Poll(int fd, int16_t events, absl::Duration timeout) {
  pollfd wanted{.fd = fd, .events = events};
  return Poll({&wanted, 1}, timeout);
}

ssize_t WriteNonBlocking(int fd, std::string_view bytes) {
  // O_NONBLOCK would also change the stream for everyone who shares it.
  if (!Poll(fd, POLLOUT, absl::ZeroDuration())) return 0;

  sigset_t raised;
  sigemptyset(&raised);
  for (const int signal : {SIGPIPE, SIGXFSZ, SIGTTOU}) sigaddset(&raised, signal);
  sigset_t before;
  pthread_sigmask(SIG_BLOCK, &raised, &before);
  const ssize_t written = write(fd, bytes.data(), std::min<size_t>(bytes.size(), PIPE_BUF));
  const int error = errno;
  const timespec now{};
  if (written < 0) sigtimedwait(&raised, nullptr, &now);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return written < 0 && (error == EAGAIN || error == EINTR) ? 0 : written;
}

std::vector<char*> CStrings(const std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

absl::StatusOr<Pid> Spawn(const std::vector<std::string>& argv,
                          const EnvironmentChanges& environment, int in, int out, int err,
                          const sigset_t& blocked) {
  if (argv.empty()) return absl::InvalidArgumentError("no program was named");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  int stream = 0;
  for (const int fd : {in, out, err}) {
    if (fd < 0 || fcntl(fd, F_GETFD) < 0) {
      posix_spawn_file_actions_addopen(&actions, stream, "/dev/null", O_RDWR, 0);
    } else {
      posix_spawn_file_actions_adddup2(&actions, fd, stream);
    }
    ++stream;
  }
  posix_spawn_file_actions_addclosefrom_np(&actions, stream);

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &blocked);
  sigset_t signals;
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  pid_t pid = 0;
  const int error =
      posix_spawnp(&pid, argv[0].c_str(), &actions, &attributes, CStrings(argv).data(),
                   CStrings(EnvironmentWith(environment)).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return OsError(error, absl::StrCat("cannot start ", argv[0]));
  return pid;
}

void KillTree(Pid root) {
  const std::vector<Pid> below = ListDescendants(root);
  kill(root, SIGKILL);
  for (const Pid pid : below) kill(pid, SIGKILL);
}

void ReapInBackground(Pid child) {
  std::thread([child] { waitpid(child, nullptr, 0); }).detach();
}

}  // namespace hangdog::platform
