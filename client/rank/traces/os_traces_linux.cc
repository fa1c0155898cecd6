// Has Python's stacks written to a file from a signal handler, for the adapter's traces_linux.py.
//
// faulthandler does the writing, but is not left to itself. It would keep a descriptor that the
// program may close and use again, and it puts back old handlers over those of other runtimes.

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <string_view>
#include <tuple>

namespace hangdog::traces {
namespace {

using Action = struct sigaction;

std::array<char, PATH_MAX> file;
// A forked child must not write to its parent's file.
std::atomic<pid_t> owner{0};
int descriptor = -1;

Action saved_action;
stack_t saved_stack;

void (*write_stacks)(int);
int signal_for_fatal;
std::array<Action, NSIG> next_actions;
std::atomic<bool> dying{false};

Action ActionOf(int signal) {
  Action action{};
  sigaction(signal, nullptr, &action);
  return action;
}

void Dump(int signal, std::string_view heading) {
  if (owner != getpid()) return;
  const int opened =
      open(file.data(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0600);
  if (opened < 0) return;
  // Unlike dup2, this takes the number only if it is free.
  const int copy = opened == descriptor ? opened : fcntl(opened, F_DUPFD_CLOEXEC, descriptor);
  if (copy != opened) close(opened);
  if (copy == descriptor) {
    std::ignore = write(copy, heading.data(), heading.size());
    write_stacks(signal);
  }
  if (copy >= 0) close(copy);
}

void OnRequest(int signal) {
  const int error = errno;
  Dump(signal, "");
  errno = error;
}

void OnFatal(int signal, siginfo_t* info, void* /*context*/) {
  const bool first = !dying.exchange(true);
  // An interpreter that ends takes the handler away, and frees what write_stacks needs.
  if (first && ActionOf(signal_for_fatal).sa_handler == OnRequest) {
    Dump(signal_for_fatal, "Fatal Python error\n\n");
  }
  // A later runtime may have passed on a fault that it cannot handle. The fault will recur, and a
  // runtime that heeds SA_RESETHAND, as a JVM does, then reports it as if nobody had been here.
  const Action& next = next_actions[signal];
  const bool passed_on = ActionOf(signal).sa_handler != SIG_DFL;
  if (first && passed_on && next.sa_handler == SIG_DFL && info != nullptr && info->si_code > 0) {
    return;
  }
  sigaction(signal, &next, nullptr);
  std::ignore = raise(signal);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the C interface.
#pragma GCC visibility push(default)
extern "C" {

// Names this process's file; an empty path is none. It is open only during a dump, as `number`. If
// the program has that descriptor then, there is no dump.
void hangdog_traces_set_file(const char* path, int number) {
  owner = 0;
  std::ignore = std::snprintf(file.data(), file.size(), "%s", path);
  descriptor = number;
  owner = getpid();
}

// The address of a signal's handler; 0 is the default action.
uintptr_t hangdog_traces_handler(int signal) {
  return reinterpret_cast<uintptr_t>(ActionOf(signal).sa_handler);
}

// Remembers the signal's action and this thread's alternate stack, for one of the next two.
void hangdog_traces_save(int signal) {
  saved_action = ActionOf(signal);
  sigaltstack(nullptr, &saved_stack);
}

// Follows faulthandler.register: from then on the signal dumps to the file.
void hangdog_traces_adopt(int signal) {
  if ((saved_stack.ss_flags & SS_DISABLE) == 0) sigaltstack(&saved_stack, nullptr);
  Action action = ActionOf(signal);
  if (action.sa_handler == SIG_DFL || action.sa_handler == OnRequest) return;
  write_stacks = action.sa_handler;
  action.sa_handler = OnRequest;
  sigaction(signal, &action, nullptr);
}

// Follows faulthandler.unregister: gives the signal back to its owner.
void hangdog_traces_restore(int signal) { sigaction(signal, &saved_action, nullptr); }

// Has `signal` dump as the adopted `dump_signal` does, and then take its present course, which must
// be one that ends the process.
void hangdog_traces_catch(int signal, int dump_signal) {
  signal_for_fatal = dump_signal;
  Action action{};
  action.sa_sigaction = OnFatal;
  action.sa_flags = static_cast<int>(SA_SIGINFO | SA_ONSTACK | SA_RESETHAND);
  sigaction(signal, &action, &next_actions[signal]);
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)

}  // namespace hangdog::traces
