// The sets of ranks that take part in a training's calls.
#ifndef HANGDOG_SERVER_DIAGNOSIS_ANALYSIS_PARTIES_H_
#define HANGDOG_SERVER_DIAGNOSIS_ANALYSIS_PARTIES_H_

#include <deque>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/types/span.h"

namespace hangdog::diagnosis {

// Global ranks.
using Party = std::vector<int>;

// Keeps each party once, so that its address can stand for it.
class Parties {
 public:
  explicit Parties(int world_size) : world_size_(world_size) {}

  const Party& Of(absl::Span<const int> ranks);
  const Party& World();
  // A group with no ranks is the world.
  const Party& OfGroup(absl::Span<const int> ranks) { return ranks.empty() ? World() : Of(ranks); }

 private:
  int world_size_;
  Party world_;
  std::deque<Party> others_;
  absl::flat_hash_map<absl::Span<const int>, const Party*> by_ranks_;
};

}  // namespace hangdog::diagnosis

#endif  // HANGDOG_SERVER_DIAGNOSIS_ANALYSIS_PARTIES_H_
