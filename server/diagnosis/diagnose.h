// Diagnosis: a pure function from one look at a training to what is wrong with it. The time is in
// the look, as durations. Whether a finding holds on a second look is the coordinator's business.
#ifndef HANGDOG_SERVER_DIAGNOSIS_DIAGNOSE_H_
#define HANGDOG_SERVER_DIAGNOSIS_DIAGNOSE_H_

#include <optional>

#include "server/diagnosis/analysis/finding.h"

namespace hangdog::diagnosis {

struct Diagnosis {
  // What holds the training up, or has ended it.
  std::optional<Finding> trouble;
  // Calls that differed and yet completed. That cannot be undone, and stops nothing.
  std::optional<Finding> corruption;
};

Diagnosis Diagnose(const membership::Training& training, const Options& options);

}  // namespace hangdog::diagnosis

#endif  // HANGDOG_SERVER_DIAGNOSIS_DIAGNOSE_H_
