#include <ctime>

#include "client/platform/system.h"

namespace hangdog::platform {

absl::Time MonotonicNow() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return absl::TimeFromTimespec(now);
}

}  // namespace hangdog::platform
