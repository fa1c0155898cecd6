// What a rule is given.
#ifndef HANGDOG_SERVER_DIAGNOSIS_ANALYSIS_SNAPSHOT_H_
#define HANGDOG_SERVER_DIAGNOSIS_ANALYSIS_SNAPSHOT_H_

#include <vector>

#include "server/diagnosis/analysis/divergence.h"
#include "server/diagnosis/analysis/failures.h"
#include "server/diagnosis/analysis/waits.h"

namespace hangdog::diagnosis {

// A training at one moment, with what several rules need worked out.
struct Snapshot {
  const Training& training;
  const Options& options;
  // From the coordinator's comparison of hashes, or null.
  const DivergentRange* divergent_range = nullptr;
  const WaitGraph waits{training};
  // While there is one, no hang on a GPU is proven.
  const Member* const recoverable = FindRecoverable(training);
  // Earliest first.
  const std::vector<Failure> failures = ListFailures(training, waits);
  const std::vector<GroupCalls> groups = CompareGroups(training);
};

}  // namespace hangdog::diagnosis

#endif  // HANGDOG_SERVER_DIAGNOSIS_ANALYSIS_SNAPSHOT_H_
