// A launch that could not work was refused before it began.
#include "server/diagnosis/rules/rules.h"

namespace hangdog::diagnosis {

std::optional<Finding> FindRefusal(const Snapshot& snapshot) {
  for (const Member* member : snapshot.training.Everyone()) {
    const v1::Incident& refusal = member->process->refusal();
    if (refusal.kind().empty()) continue;
    return Finding{.cause = Cause::kLaunchRefused,
                   .kind = refusal.kind(),
                   .fatal = refusal.severity() == severity::kFatal,
                   .culprits = {refusal.culprit_ranks().begin(), refusal.culprit_ranks().end()},
                   .members = {member},
                   .fault = FaultOf(*member)};
  }
  return std::nullopt;
}

}  // namespace hangdog::diagnosis
