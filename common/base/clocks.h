// In place of Abseil's clock and timed waits. That clock counts cycles, and misses a jump of the
// system's for up to 2 s. Those waits end at a time of day, so a jump cuts them short or draws them
// out.
#ifndef HANGDOG_COMMON_BASE_CLOCKS_H_
#define HANGDOG_COMMON_BASE_CLOCKS_H_

#include <chrono>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"

namespace hangdog {

// For dates only.
inline absl::Time WallNow() { return absl::FromChrono(std::chrono::system_clock::now()); }

// Whether `flag`, which `mutex` guards, has come true in time. For rare waits, since it polls.
inline bool AwaitFlag(absl::Mutex& mutex, const bool& flag, absl::Duration timeout)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
  const auto start = std::chrono::steady_clock::now();
  while (!flag && absl::FromChrono(std::chrono::steady_clock::now() - start) < timeout) {
    mutex.Unlock();
    absl::SleepFor(absl::Milliseconds(10));
    mutex.Lock();
  }
  return flag;
}

}  // namespace hangdog

#endif  // HANGDOG_COMMON_BASE_CLOCKS_H_
