// This process and the system that it runs on: the clock, variables, limits and signals.
#ifndef HANGDOG_CLIENT_PLATFORM_SYSTEM_H_
#define HANGDOG_CLIENT_PLATFORM_SYSTEM_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"

namespace hangdog::platform {

#ifdef _WIN32
inline constexpr bool kWindows = true;
#else
inline constexpr bool kWindows = false;
#endif

// Between the folders of PATH and PYTHONPATH.
inline constexpr char kPathListSeparator[] = {kWindows ? ';' : ':', '\0'};

// Wine stands in for Windows, but makes up some of its figures.
bool UnderWine();

// Call it first in main. Makes the standard streams carry UTF-8 unchanged, and returns the
// arguments after the program's name, in UTF-8.
std::vector<std::string> BeginProgram(int argc, char** argv);

// The clock that the probe stamps its events with, as nanoseconds after absl::UnixEpoch(). It
// never jumps, is the same in all processes of a host, and says nothing about the date.
absl::Time MonotonicNow();

// Variables to set, on top of this process's own.
using EnvironmentChanges = std::map<std::string, std::string>;

// This process's environment with `changes` made, as NAME=value entries.
std::vector<std::string> EnvironmentWith(const EnvironmentChanges& changes);

// Nothing if the variable is unset or empty.
std::optional<std::string> GetVariable(const std::string& name);

// For this process and its later children. Not safe once other threads run.
void SetVariable(const std::string& name, const std::string& value);
void UnsetVariable(const std::string& name);

bool InContainer();

struct OpenFilesLimit {
  uint64_t soft = 0;
  // How far the user can raise it.
  uint64_t hard = 0;
};

// For each process. Nothing where there is no such limit.
std::optional<OpenFilesLimit> ReadOpenFilesLimit();

// The address of a function in a shared library, which is loaded for good. `files` are tried in
// turn, and never in the current folder. Null if none loads, or the first that does lacks it.
void* LoadFunction(const std::vector<std::string>& files, const char* name);

// Whether stdout is a terminal that takes escape sequences. Where it must be asked to, it is.
bool PrepareStdoutForEscapes();

// Makes this process ignore the signals that are meant for the job around it, though Ctrl-Z still
// stops it, and lets it open as many files as it may. Programs that it runs ignore none.
void BecomeBackgroundService();

// The same for a server that ends in good order. It notes Ctrl-C and SIGTERM even if it was started
// with them ignored.
void BecomeServer();

// Whether either kind of process has been sent Ctrl-C or SIGTERM since the last call.
bool TakeStopSignal();

}  // namespace hangdog::platform

#endif  // HANGDOG_CLIENT_PLATFORM_SYSTEM_H_
