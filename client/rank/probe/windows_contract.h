// What a probe and the agent must agree on under Windows, besides the layout of their file.
#ifndef HANGDOG_CLIENT_RANK_PROBE_WINDOWS_CONTRACT_H_
#define HANGDOG_CLIENT_RANK_PROBE_WINDOWS_CONTRACT_H_

#include <cstdint>

namespace hangdog::probe {

// With a pid added, the event that makes that process act as if Ctrl-C had been pressed.
inline constexpr char kInterruptEventPrefix[] = "Local\\hangdog-interrupt-";

// For a reading of the performance counter, which ticks `rate` times a second.
constexpr int64_t Nanoseconds(int64_t count, int64_t rate) {
  return (count / rate * 1'000'000'000) + (count % rate * 1'000'000'000 / rate);
}

}  // namespace hangdog::probe

#endif  // HANGDOG_CLIENT_RANK_PROBE_WINDOWS_CONTRACT_H_
