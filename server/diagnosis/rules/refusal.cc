// A launch that could not work was refused before it began.
#include "server/diagnosis/rules/rules.h"

namespace hangdog::diagnosis {

std::optional<Finding> FindRefusal(const Look& look) {
  for (const membership::Member* member : look.training.Everyone()) {
    if (member->process->refusal().kind().empty()) continue;
    return Finding{.incident = member->process->refusal(), .fault = FaultOf(*member)};
  }
  return std::nullopt;
}

}  // namespace hangdog::diagnosis
