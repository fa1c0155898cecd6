#include "client/platform/system.h"
#include "client/platform/windows/win32.h"
#include "client/rank/probe/windows_contract.h"

namespace hangdog::platform {

absl::Time MonotonicNow() {
  LARGE_INTEGER count{};
  LARGE_INTEGER rate{};
  QueryPerformanceCounter(&count);
  QueryPerformanceFrequency(&rate);
  return absl::FromUnixNanos(probe::Nanoseconds(count.QuadPart, rate.QuadPart));
}

}  // namespace hangdog::platform
