// The rules, one to a file. Diagnose puts them in order.
#ifndef HANGDOG_SERVER_DIAGNOSIS_RULES_RULES_H_
#define HANGDOG_SERVER_DIAGNOSIS_RULES_RULES_H_

#include <optional>

#include "server/diagnosis/analysis/look.h"

namespace hangdog::diagnosis {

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

#endif  // HANGDOG_SERVER_DIAGNOSIS_RULES_RULES_H_
