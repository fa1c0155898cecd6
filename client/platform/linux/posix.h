// What the Linux side of this folder shares. Nothing outside the folder includes it.
#ifndef HANGDOG_CLIENT_PLATFORM_LINUX_POSIX_H_
#define HANGDOG_CLIENT_PLATFORM_LINUX_POSIX_H_

#include <poll.h>

#include <csignal>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/platform/process.h"

namespace hangdog::platform {

// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  // Takes the result of a call such as open. It is moved off 0, 1 and 2, where it would be taken
  // for a standard stream that the user had closed.
  explicit Descriptor(int fd);
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept;
  ~Descriptor() { Close(); }

  int get() const { return fd_; }
  bool is_open() const { return fd_ >= 0; }
  void Close();

 private:
  int fd_ = -1;
};

// Both ends close on exec.
struct Pipe {
  static absl::StatusOr<Pipe> Create();
  Descriptor reader;
  Descriptor writer;
};

// The status for an errno, whose message is `what`, a colon and the OS's own words.
absl::Status OsError(int error, std::string_view what);

ExitStatus DecodeWaitStatus(int status);

// poll(), which may return early. Tells whether anything is ready.
bool Poll(std::span<pollfd> fds, absl::Duration timeout);

// Writes the start of `bytes` if that will not block. Raises no signal. Returns as write() does,
// or 0 if there is no room.
ssize_t WriteWithoutHarm(int fd, std::string_view bytes);

// Pointers into `words` and a final null, as exec takes them.
std::vector<char*> CStrings(const std::vector<std::string>& words);

// Starts a program with these standard streams (-1 for the null device), no other descriptor, and
// every signal at its default, none `blocked` but those given. `environment` holds NAME=value
// entries.
absl::StatusOr<Pid> Spawn(const std::vector<std::string>& argv,
                          const std::vector<std::string>& environment, int in, int out, int err,
                          const sigset_t& blocked = {});

// Kills `root` and everything below it.
void KillTree(Pid root);

}  // namespace hangdog::platform

#endif  // HANGDOG_CLIENT_PLATFORM_LINUX_POSIX_H_
