// Puts what `hangdog explain` found in a log into words.
#ifndef HANGDOG_SERVER_WORDING_LOG_VERDICT_H_
#define HANGDOG_SERVER_WORDING_LOG_VERDICT_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/explain/explain.h"

namespace hangdog::wording {

struct LogVerdict {
  // First cause first.
  v1::IncidentList causes;
  // If no cause is known, a headline that says so, and then paragraphs on what the log does show.
  std::vector<std::string> notes;
};

// The error, for a file that is not a readable log, reads well after its name and a colon.
absl::StatusOr<LogVerdict> DescribeLog(const explain::Explanation& log);

}  // namespace hangdog::wording

#endif  // HANGDOG_SERVER_WORDING_LOG_VERDICT_H_
