// What the Linux side of this folder shares.
#ifndef HANGDOG_CLIENT_PLATFORM_LINUX_POSIX_H_
#define HANGDOG_CLIENT_PLATFORM_LINUX_POSIX_H_

#include <poll.h>

#include <csignal>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "client/platform/internal.h"
#include "client/platform/process.h"
#include "client/platform/system.h"

namespace hangdog::platform {

// `fd`, or a copy in its place if it is 0, 1 or 2.
int AboveStandardStreams(int fd);

ExitStatus DecodeWaitStatus(int status);

// poll(), which may return early. Tells whether anything is ready.
bool Poll(std::span<pollfd> fds, absl::Duration timeout);
bool Poll(int fd, int16_t events, absl::Duration timeout);

// Writes the start of `bytes` if that will not block. Raises no signal. Returns as write() does,
// or 0 if there is no room.
ssize_t WriteNonBlocking(int fd, std::string_view bytes);

// Pointers into `words` and a final null, as exec takes them.
std::vector<char*> CStrings(const std::vector<std::string>& words);

// Starts a program with these standard streams (-1 for the null device), no other descriptor, and
// every signal at its default, none `blocked` but those given.
absl::StatusOr<Pid> Spawn(const std::vector<std::string>& argv,
                          const EnvironmentChanges& environment, int in, int out, int err,
                          const sigset_t& blocked = {});

// Kills `root` and everything below it.
void KillTree(Pid root);

// For a child that has been killed: one that is stuck in a driver outlives SIGKILL.
void ReapInBackground(Pid child);

}  // namespace hangdog::platform

#endif  // HANGDOG_CLIENT_PLATFORM_LINUX_POSIX_H_
