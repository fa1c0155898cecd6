#include "server/diagnosis/analysis/parties.h"

#include <numeric>

namespace hangdog::diagnosis {

const Party& Parties::Of(absl::Span<const int> ranks) {
  if (const auto known = by_ranks_.find(ranks); known != by_ranks_.end()) return *known->second;
  const Party& party = others_.emplace_back(ranks.begin(), ranks.end());
  by_ranks_[party] = &party;
  return party;
}

const Party& Parties::World() {
  if (world_.empty()) {
    world_.resize(world_size_);
    std::iota(world_.begin(), world_.end(), 0);
  }
  return world_;
}

}  // namespace hangdog::diagnosis
