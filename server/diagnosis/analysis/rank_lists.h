// The lists of ranks that take part in a training's calls.
#ifndef HANGDOG_SERVER_DIAGNOSIS_ANALYSIS_RANK_LISTS_H_
#define HANGDOG_SERVER_DIAGNOSIS_ANALYSIS_RANK_LISTS_H_

#include <deque>
#include <numeric>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/types/span.h"

namespace hangdog::diagnosis {

// Global ranks.
using RankList = std::vector<int>;

// Keeps each list once, so that its address can stand for it.
class RankLists {
 public:
  explicit RankLists(int world_size) : world_size_(world_size) {}

  const RankList& Of(absl::Span<const int> ranks) {
    if (const auto known = by_ranks_.find(ranks); known != by_ranks_.end()) return *known->second;
    const RankList& list = others_.emplace_back(ranks.begin(), ranks.end());
    return *(by_ranks_[list] = &list);
  }

  const RankList& World() {
    if (world_.empty()) {
      world_.resize(world_size_);
      std::iota(world_.begin(), world_.end(), 0);
    }
    return world_;
  }

  // A group with no ranks is the world.
  const RankList& OfGroup(absl::Span<const int> ranks) {
    return ranks.empty() ? World() : Of(ranks);
  }

 private:
  int world_size_;
  RankList world_;
  std::deque<RankList> others_;
  absl::flat_hash_map<absl::Span<const int>, const RankList*> by_ranks_;
};

}  // namespace hangdog::diagnosis

#endif  // HANGDOG_SERVER_DIAGNOSIS_ANALYSIS_RANK_LISTS_H_
