#ifndef HANGDOG_SERVER_INCIDENT_FILES_PATIENCE_H_
#define HANGDOG_SERVER_INCIDENT_FILES_PATIENCE_H_

#include <filesystem>

#include "absl/time/clock.h"
#include "absl/time/time.h"

namespace hangdog::render {

// Windows refuses to replace a file that is being read, and to open one that is being replaced.
inline constexpr bool kOpenFilesAreLocked = std::filesystem::path::preferred_separator == '\\';

// Calls `attempt`, and where that is so calls it again, for up to a second, until it returns true.
template <typename Attempt>
void Patiently(Attempt attempt) {
  for (int tries = 1; !attempt() && kOpenFilesAreLocked && tries < 50; ++tries) {
    absl::SleepFor(absl::Milliseconds(20));
  }
}

}  // namespace hangdog::render

#endif  // HANGDOG_SERVER_INCIDENT_FILES_PATIENCE_H_
