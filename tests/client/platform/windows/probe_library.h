// Loads the probe's DLL by its path, as Python does.
#ifndef HANGDOG_TESTS_CLIENT_PLATFORM_WINDOWS_PROBE_LIBRARY_H_
#define HANGDOG_TESTS_CLIENT_PLATFORM_WINDOWS_PROBE_LIBRARY_H_

#include "client/platform/windows/win32.h"
#include "client/rank/probe/probe.h"

namespace hangdog::platform {

template <typename Function>
Function* ProbeFunction(const char* name) {
  LoadLibraryW(Wide(PROBE).c_str());
  return FindFunction<Function>(L"hangdog_probe.dll", name);
}

}  // namespace hangdog::platform

#endif  // HANGDOG_TESTS_CLIENT_PLATFORM_WINDOWS_PROBE_LIBRARY_H_
