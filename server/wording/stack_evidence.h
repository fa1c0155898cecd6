// Completes a finding once the stacks are in.
#ifndef HANGDOG_SERVER_WORDING_STACK_EVIDENCE_H_
#define HANGDOG_SERVER_WORDING_STACK_EVIDENCE_H_

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "server/diagnosis/analysis/finding.h"

namespace hangdog::diagnosis {

using Stacks = absl::flat_hash_map<membership::ProcessKey, v1::ProcessStacks>;

struct StackWish {
  membership::ProcessKey process;
  bool native = false;
};

// Every rank, and the workers of those that are suspected or blamed.
std::vector<StackWish> WantedStacks(const membership::Training& training, const Finding& finding);

// The finding's incident with the stacks, what they show of its suspects, the last calls, and the
// limits of what was seen.
v1::Incident CompleteIncident(const membership::Training& training, const Finding& finding,
                              Stacks stacks);

}  // namespace hangdog::diagnosis

#endif  // HANGDOG_SERVER_WORDING_STACK_EVIDENCE_H_
