// The rules, one to a file. Diagnose puts them in order.
#ifndef HANGDOG_SERVER_DIAGNOSIS_RULES_H_
#define HANGDOG_SERVER_DIAGNOSIS_RULES_H_

#include <optional>
#include <vector>

#include "server/diagnosis/diagnose.h"
#include "server/diagnosis/divergence.h"
#include "server/diagnosis/failures.h"
#include "server/diagnosis/waits.h"

namespace hangdog::diagnosis {

// One look at a training, with what several rules need worked out.
struct Look {
  const job::Training& training;
  const Options& options;
  const WaitGraph& waits;
  // Earliest first.
  const std::vector<Failure>& failures;
  const std::vector<std::vector<Divergence>>& divergences;
};

using Rule = std::optional<Finding>(const Look&);

Rule FindRefusal;
Rule FindGpuFault;
Rule FindRendezvousFault;
Rule FindGroupMismatch;
Rule FindMismatch;
Rule FindCrash;
Rule FindExit;
Rule FindDeadlock;
Rule FindUnexplainedFailure;
Rule FindLostBatch;
Rule FindStuckRank;
Rule FindStalledCollective;
Rule FindHangAtEnd;
Rule FindLostHost;

Rule FindCorruption;

}  // namespace hangdog::diagnosis

#endif  // HANGDOG_SERVER_DIAGNOSIS_RULES_H_
