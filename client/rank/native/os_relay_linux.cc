#include <poll.h>
#include <spawn.h>
#include <sys/auxv.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <utility>

#include "client/rank/native/os.h"

namespace hangdog::native::os {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kStartTimeout = std::chrono::seconds(60);
constexpr milliseconds kExitTimeout = std::chrono::seconds(5);
// A poll goes by number, so it misses the answer if the program closes the descriptor meanwhile.
constexpr int kPollMilliseconds = 1000;

// Tells open files apart; zeros if the descriptor is closed.
std::pair<uint64_t, uint64_t> IdentityOf(int descriptor) {
  struct stat status{};
  if (fstat(descriptor, &status) != 0) return {};
  return {status.st_dev, status.st_ino};
}

// A run's folder has a link to the probe, which lies in the same package.
std::string FindExecutable(const std::string& run_dir) {
  if (run_dir.empty()) return "hangdog";
  std::error_code error;
  const auto probe = std::filesystem::read_symlink(run_dir + "/libhangdog_probe.so", error);
  return error ? "hangdog" : (probe.parent_path().parent_path() / "bin/hangdog").string();
}

int Spawn(std::string executable, int socket, pid_t& pid) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, socket, STDOUT_FILENO);
  // It must not keep the program's sockets open, or a peer would not see them close.
  std::error_code error;
  for (std::filesystem::directory_iterator open("/proc/self/fd", error), end; !error && open != end;
       open.increment(error)) {
    const auto number = static_cast<int>(std::strtol(open->path().filename().c_str(), nullptr, 10));
    if (number > STDERR_FILENO) posix_spawn_file_actions_addclose(&actions, number);
  }
  // In a session of its own, it still serves a rank that handles a signal to its whole group.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  std::string command = "relay";
  char* const words[] = {executable.data(), command.data(), nullptr};
  const int code = posix_spawnp(&pid, words[0], &actions, &attributes, words, environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return code;
}

}  // namespace

Pipe::Pipe(int descriptor) : descriptor_(descriptor), identity_(IdentityOf(descriptor)) {}

Pipe::~Pipe() {
  // This reaches the other end even if a forked child has a copy.
  Shutdown(SHUT_RDWR);
  if (is_open()) close(descriptor_);
}

bool Pipe::is_open() const { return IdentityOf(descriptor_) == identity_; }

bool Pipe::Shutdown(int how) const {
  const bool is_own = owner_ == getpid() && is_open();
  if (is_own) shutdown(descriptor_, how);
  return is_own;
}

template <typename Step>
Pipe::Outcome Pipe::Transfer(size_t size, int16_t event, milliseconds timeout, Step step) const {
  auto last_progress = std::chrono::steady_clock::now();
  for (size_t done = 0; done < size;) {
    if (!is_open()) return Outcome::kBroken;
    const ssize_t count = step(done);
    if (count > 0) {
      done += count;
      last_progress = std::chrono::steady_clock::now();
      continue;
    }
    if (count == 0 || (errno != EAGAIN && errno != EINTR)) return Outcome::kBroken;
    if (timeout.count() != 0 && std::chrono::steady_clock::now() - last_progress > timeout) {
      return Outcome::kTimedOut;
    }
    pollfd wanted{descriptor_, event, 0};
    poll(&wanted, 1, kPollMilliseconds);
  }
  return Outcome::kDone;
}

Pipe::Outcome Pipe::Write(std::string_view bytes, milliseconds timeout) const {
  return Transfer(bytes.size(), POLLOUT, timeout, [&](size_t done) {
    return send(descriptor_, &bytes[done], bytes.size() - done, MSG_NOSIGNAL | MSG_DONTWAIT);
  });
}

Pipe::Outcome Pipe::Read(char* bytes, size_t size, milliseconds timeout) const {
  return Transfer(size, POLLIN, timeout, [&](size_t done) {
    return recv(descriptor_, bytes + done, size - done, MSG_DONTWAIT);
  });
}

std::unique_ptr<Pipe> Pipe::Connect(const std::string& name) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  if (name.empty() || name.size() >= sizeof address.sun_path) return nullptr;
  std::copy(name.begin(), name.end(), address.sun_path);
  const int descriptor = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (descriptor < 0) return nullptr;
  auto pipe = std::make_unique<Pipe>(descriptor);
  while (connect(descriptor, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    if (errno != EINTR) return nullptr;
  }
  return pipe;
}

std::unique_ptr<Relay> Relay::Start(const std::string& run_dir, std::string& error) {
  if (getauxval(AT_SECURE) != 0) {
    error = "a setuid program must not run what its caller's PATH names";
    return nullptr;
  }
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
    error = std::strerror(errno);
    return nullptr;
  }
  auto pipe = std::make_unique<Pipe>(ends[0]);
  pid_t pid = 0;
  const int code = Spawn(FindExecutable(run_dir), ends[1], pid);
  close(ends[1]);
  if (code != 0) {
    error = std::strerror(code);
    return nullptr;
  }
  auto relay = std::make_unique<Relay>(pid, std::move(pipe));
  char next = 0;
  while (relay->pipe_->Read(&next, 1, kStartTimeout) == Pipe::Outcome::kDone && next != '\n') {
    relay->name_ += next;
  }
  if (!relay->name_.empty()) return relay;
  error = "it did not say where it listens";
  return nullptr;
}

Relay::~Relay() {
  if (!pipe_->Shutdown(SHUT_WR)) return;
  // If the pipe is still open, so is the process, and its id cannot have been reused.
  char ignored = 0;
  if (pipe_->Read(&ignored, 1, kExitTimeout) != Pipe::Outcome::kBroken) kill(pid_, SIGKILL);
  while (waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

}  // namespace hangdog::native::os
