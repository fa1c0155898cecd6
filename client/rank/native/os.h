// All that the client library needs of the operating system.
#ifndef HANGDOG_CLIENT_RANK_NATIVE_OS_H_
#define HANGDOG_CLIENT_RANK_NATIVE_OS_H_

#include <optional>
#include <string>
#include <vector>

#include "client/rank/probe/probe.h"

namespace hangdog::native::os {

struct Probe {
  decltype(&hangdog_probe_note) note;
  decltype(&hangdog_probe_record) record;
};

// Loads and opens the probe of the `hangdog run` that watches this process, so that the two always
// agree. If there is a run, but that fails, it sets `error`.
std::optional<Probe> OpenProbe(std::string& error);

int ProcessId();
int ParentId();
int ThreadId();
std::vector<int> ListThreads();

bool HasPythonInterpreter();

// Has exit call `handler` with its status, and keeps this code from being unloaded before then.
void OnExit(void (*handler)(int status));

// "std::runtime_error" for what typeid names it.
std::string Demangle(const char* name);

}  // namespace hangdog::native::os

#endif  // HANGDOG_CLIENT_RANK_NATIVE_OS_H_
