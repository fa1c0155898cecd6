// The other process in the tests of the Windows platform layer. Its first argument says what to do.
#include <csignal>
#include <cstdlib>
#include <iostream>

#include "client/platform/channels.h"
#include "client/platform/job_control.h"
#include "client/platform/system.h"
#include "client/platform/windows/spawn.h"
#include "tests/client/platform/windows/probe_library.h"

namespace hangdog::platform {
namespace {

using Words = std::vector<std::string>;

// Not for ever, so that a failing test leaves nothing behind.
constexpr DWORD kLongTime = 120'000;

void Say(const std::string& line) { std::cout << line + "\n" << std::flush; }

void Wait() {
  Say(std::to_string(CurrentPid()));
  Sleep(kLongTime);
}

// Starts the rest of the words as a command, as `hangdog run` does.
void Supervise(const Words& command) {
  const std::unique_ptr<JobControl> control = JobControl::Create().value();
  control->StartCommand(command, {}).value();
  Sleep(kLongTime);
}

// The same, until the test lets it "return" or "crash". With "release" it lets go of the job first.
void SuperviseUntil(const std::string& exit, const Words& command) {
  const Handle may_exit(CreateEventW(nullptr, TRUE, FALSE, L"test-child-may-exit"));
  const std::unique_ptr<JobControl> control = JobControl::Create().value();
  if (exit == "release") control->ReleaseJob();
  control->StartCommand(command, {}).value();
  WaitForSingleObject(may_exit.get(), kLongTime);
  if (exit == "crash") TerminateProcess(GetCurrentProcess(), EXCEPTION_ACCESS_VIOLATION);
}

void TryBreakingAway() {
  std::wstring line = L"cmd /c exit";
  STARTUPINFOW startup = {.cb = sizeof startup};
  PROCESS_INFORMATION started{};
  const bool free = CreateProcessW(nullptr, line.data(), nullptr, nullptr, FALSE,
                                   CREATE_BREAKAWAY_FROM_JOB, nullptr, nullptr, &startup, &started);
  Say(free ? "escaped" : "held");
}

void EchoLines() {
  BecomeBackgroundService();
  ParentChannel parent;
  while (const auto line = parent.ReadLine(absl::Minutes(2))) {
    parent.WriteLine(*line);
    if (*line == "bye") return;
  }
}

// Has a handler where Python has its own, in the Universal C Runtime.
void AwaitInterrupt(const std::string& run_dir) {
  using Handler = void (*)(int);
  LoadLibraryW(L"ucrtbase.dll");
  FindFunction<Handler(int, Handler)>(L"ucrtbase.dll", "signal")(SIGINT, [](int) { _Exit(42); });
  ProbeFunction<decltype(hangdog_probe_open)>("hangdog_probe_open")(run_dir.c_str(), 1024);
  ProbeFunction<decltype(hangdog_probe_start_heartbeat)>("hangdog_probe_start_heartbeat")(0);
  Wait();
}

int RunMode(const std::string& mode, const Words& words) {
  if (mode == "say") {
    for (const std::string& word : words) Say(word);
  } else if (mode == "variable") {
    Say(GetVariable(words[0]).value_or("unset"));
    std::cerr << "0123456789";
    return 3;
  } else if (mode == "crash") {
    RaiseException(EXCEPTION_ACCESS_VIOLATION, EXCEPTION_NONCONTINUABLE, 0, nullptr);
  } else if (mode == "wait") {
    Wait();
  } else if (mode == "spin") {
    Say(std::to_string(CurrentPid()));
    for (const uint64_t end = GetTickCount64() + kLongTime; GetTickCount64() < end;) {
    }
  } else if (mode == "start" || mode == "abandon") {
    const Child child = SpawnCommand(words, {}, nullptr).value();
    if (mode == "start") WaitForSingleObject(child.process.get(), kLongTime);
  } else if (mode == "become") {
    return static_cast<int>(ExecProgram(words).code());
  } else if (mode == "supervise") {
    Supervise(words);
  } else if (mode == "supervise-until") {
    SuperviseUntil(words[0], {words.begin() + 1, words.end()});
  } else if (mode == "break-away") {
    TryBreakingAway();
  } else if (mode == "echo") {
    EchoLines();
  } else if (mode == "await-interrupt") {
    AwaitInterrupt(words[0]);
  }
  return 0;
}

}  // namespace
}  // namespace hangdog::platform

int main(int argc, char** argv) {
  const std::vector<std::string> words = hangdog::platform::BeginProgram(argc, argv);
  return hangdog::platform::RunMode(words.at(0), {words.begin() + 1, words.end()});
}
