// Durations as people type them.
#ifndef HANGDOG_CLIENT_SUPERVISOR_DURATION_H_
#define HANGDOG_CLIENT_SUPERVISOR_DURATION_H_

#include <optional>
#include <string>

#include "absl/time/time.h"

namespace hangdog::supervisor {

// "10s", "1.5m", "5 min", "1h30m", "2d", a bare number of seconds, or "never", which is infinite.
// Nothing for anything else, or for a duration of zero. It reads back what absl::FormatDuration
// writes.
std::optional<absl::Duration> ParseDuration(const std::string& text);

}  // namespace hangdog::supervisor

#endif  // HANGDOG_CLIENT_SUPERVISOR_DURATION_H_
