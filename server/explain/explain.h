// Finds the first cause in the log of a run that was not watched.
#ifndef HANGDOG_SERVER_EXPLAIN_EXPLAIN_H_
#define HANGDOG_SERVER_EXPLAIN_EXPLAIN_H_

#include <cstdint>
#include <istream>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "hangdog/v1/incident.pb.h"

namespace hangdog::explain {

struct Explanation {
  // First cause first; empty if none is known.
  v1::IncidentList causes;
  uint64_t line_count = 0;
  // For a log with no known cause, sentences on the errors it survived and on its last exception.
  std::vector<std::string> leads;
  // hangdog stopped the run.
  bool watched = false;
};

// Reads `log` to its end, in one pass and in constant memory. The errors, for binary data and for a
// failed read, read well after the log's name and a colon.
absl::StatusOr<Explanation> Explain(std::istream& log);

// For a terminal.
std::string ExplanationText(const Explanation& explanation);

}  // namespace hangdog::explain

#endif  // HANGDOG_SERVER_EXPLAIN_EXPLAIN_H_
