#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdio>
#include <string_view>
#include <tuple>

#include "client/rank/traces/traces.h"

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
}  // namespace hangdog::traces

namespace traces = hangdog::traces;

// NOLINTBEGIN(readability-identifier-naming): the C interface.

void hangdog_traces_set_file(const char* path, int descriptor) {
  traces::owner = 0;
  std::ignore = std::snprintf(traces::file.data(), traces::file.size(), "%s", path);
  traces::descriptor = descriptor;
  traces::owner = getpid();
}

uintptr_t hangdog_traces_handler(int signal) {
  return reinterpret_cast<uintptr_t>(traces::ActionOf(signal).sa_handler);
}

void hangdog_traces_save(int signal) {
  traces::saved_action = traces::ActionOf(signal);
  sigaltstack(nullptr, &traces::saved_stack);
}

void hangdog_traces_adopt(int signal) {
  if ((traces::saved_stack.ss_flags & SS_DISABLE) == 0) sigaltstack(&traces::saved_stack, nullptr);
  traces::Action action = traces::ActionOf(signal);
  if (action.sa_handler == SIG_DFL || action.sa_handler == traces::OnRequest) return;
  traces::write_stacks = action.sa_handler;
  action.sa_handler = traces::OnRequest;
  sigaction(signal, &action, nullptr);
}

void hangdog_traces_restore(int signal) { sigaction(signal, &traces::saved_action, nullptr); }

void hangdog_traces_catch(int signal, int dump_signal) {
  traces::signal_for_fatal = dump_signal;
  traces::Action action{};
  action.sa_sigaction = traces::OnFatal;
  action.sa_flags = static_cast<int>(SA_SIGINFO | SA_ONSTACK | SA_RESETHAND);
  sigaction(signal, &action, &traces::next_actions[signal]);
}

// NOLINTEND(readability-identifier-naming)
