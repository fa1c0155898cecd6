#include "client/platform/system.h"

#include <dlfcn.h>
#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <ctime>

#include "absl/strings/str_cat.h"

namespace hangdog::platform {
namespace {

std::atomic<bool> has_stop_signal = false;

void NoteStopSignal(int /*signal*/) { has_stop_signal = true; }

}  // namespace

bool UnderWine() { return false; }

std::vector<std::string> BeginProgram(int argc, char** argv) { return {argv + 1, argv + argc}; }

absl::Time MonotonicNow() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return absl::TimeFromTimespec(now);
}

std::vector<std::string> EnvironmentWith(const EnvironmentChanges& changes) {
  std::vector<std::string> entries;
  for (char* const* entry = environ; *entry != nullptr; ++entry) {
    std::string text = *entry;
    if (!changes.contains(text.substr(0, text.find('=')))) entries.push_back(std::move(text));
  }
  for (const auto& [name, value] : changes) entries.push_back(absl::StrCat(name, "=", value));
  return entries;
}

std::optional<std::string> GetVariable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

void SetVariable(const std::string& name, const std::string& value) {
  setenv(name.c_str(), value.c_str(), 1);
}

void UnsetVariable(const std::string& name) { unsetenv(name.c_str()); }

bool InContainer() {
  return access("/.dockerenv", F_OK) == 0 || access("/run/.containerenv", F_OK) == 0 ||
         GetVariable("KUBERNETES_SERVICE_HOST") || GetVariable("container");
}

std::optional<OpenFilesLimit> ReadOpenFilesLimit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return std::nullopt;
  return OpenFilesLimit{.soft = limit.rlim_cur, .hard = limit.rlim_max};
}

void* LoadFunction(const std::vector<std::string>& files, const char* name) {
  for (const std::string& file : files) {
    if (void* library = dlopen(file.c_str(), RTLD_LAZY | RTLD_LOCAL)) return dlsym(library, name);
  }
  return nullptr;
}

bool PrepareStdoutForEscapes() {
  return isatty(STDOUT_FILENO) == 1 && GetVariable("TERM") != "dumb";
}

void BecomeBackgroundService() {
  for (const int signal :
       {SIGQUIT, SIGHUP, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU, SIGPIPE, SIGTTOU, SIGXFSZ}) {
    std::signal(signal, SIG_IGN);
  }
  for (const int signal : {SIGINT, SIGTERM}) {
    if (std::signal(signal, NoteStopSignal) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
  // They were blocked until now, so those that came meanwhile are dropped or noted too.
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

void BecomeServer() {
  // With a heap for each thread, what gRPC's threads have freed cannot serve for an incident.
  mallopt(M_ARENA_MAX, 1);
  BecomeBackgroundService();
  std::signal(SIGINT, NoteStopSignal);
  std::signal(SIGTERM, NoteStopSignal);
}

bool TakeStopSignal() { return has_stop_signal.exchange(false); }

}  // namespace hangdog::platform
