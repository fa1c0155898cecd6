// What a rule is given.
#ifndef HANGDOG_SERVER_DIAGNOSIS_ANALYSIS_LOOK_H_
#define HANGDOG_SERVER_DIAGNOSIS_ANALYSIS_LOOK_H_

#include <vector>

#include "server/diagnosis/analysis/divergence.h"
#include "server/diagnosis/analysis/failures.h"
#include "server/diagnosis/analysis/finding.h"
#include "server/diagnosis/analysis/waits.h"

namespace hangdog::diagnosis {

// One look at a training, with what several rules need worked out.
struct Look {
  const membership::Training& training;
  const Options& options;
  const WaitGraph& waits;
  // Earliest first.
  const std::vector<Failure>& failures;
  const std::vector<std::vector<Divergence>>& divergences;
};

}  // namespace hangdog::diagnosis

#endif  // HANGDOG_SERVER_DIAGNOSIS_ANALYSIS_LOOK_H_
