// Puts a diagnosis into words. No other code does, and this only for a finding that is shown.
#ifndef HANGDOG_SERVER_WORDING_INCIDENT_H_
#define HANGDOG_SERVER_WORDING_INCIDENT_H_

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "server/diagnosis/ending.h"

namespace hangdog::wording {

using Stacks = absl::flat_hash_map<membership::ProcessKey, v1::ProcessStacks>;

struct StackTarget {
  membership::ProcessKey process;
  bool native = false;
};

// Every rank, and the workers of those that are suspected or blamed.
std::vector<StackTarget> WantedStacks(const diagnosis::Finding& finding);

// The finding's incident with the stacks, what they show of its suspects, the last calls, and the
// limits of what was seen.
v1::Incident DescribeFinding(const diagnosis::Finding& finding, Stacks stacks);

// Worded to follow "because": "rank 0 is saving".
std::string ObstacleText(const diagnosis::Obstacle& obstacle);

}  // namespace hangdog::wording

#endif  // HANGDOG_SERVER_WORDING_INCIDENT_H_
