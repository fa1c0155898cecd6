// Steering the doubles of NVIDIA's libraries, on either system.
#ifndef HANGDOG_TESTS_CLIENT_GPU_GPU_DOUBLES_H_
#define HANGDOG_TESTS_CLIENT_GPU_GPU_DOUBLES_H_

#include <cstdlib>
#include <string>

#include "client/platform/system.h"

namespace hangdog::gpu {

inline const std::string kLibraryPath = platform::kWindows ? "PATH" : "LD_LIBRARY_PATH";
inline const std::string kDoubleCrash =
    platform::kWindows ? "an access violation (0xC0000005)" : "SIGKILL";

inline void SetVariable(const std::string& name, const std::string& value) {
#ifdef _WIN32
  _putenv_s(name.c_str(), value.c_str());
#else
  setenv(name.c_str(), value.c_str(), 1);
#endif
}

}  // namespace hangdog::gpu

#endif  // HANGDOG_TESTS_CLIENT_GPU_GPU_DOUBLES_H_
