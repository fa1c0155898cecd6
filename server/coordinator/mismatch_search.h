// Finds a mismatch between hosts among calls that their reports no longer list.
//
// Reports carry a rolling hash of each group's calls. Where the hashes differ, the search asks a
// few ranks for their history, finds the first calls that conflict, and has all members pin that
// call in their reports. There the diagnosis finds it like any other.
#ifndef HANGDOG_SERVER_COORDINATOR_MISMATCH_SEARCH_H_
#define HANGDOG_SERVER_COORDINATOR_MISMATCH_SEARCH_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "server/coordinator/order_queue.h"
#include "server/diagnosis/analysis/divergence.h"

namespace hangdog::coordinator {

// The search in one group.
class GroupSearch {
 public:
  // Returns a mismatch that is proven, once it is clear that its calls cannot be had.
  std::optional<diagnosis::DivergentRange> Update(const diagnosis::GroupCalls& group,
                                                  OrderQueue& orders);
  bool IsPending(const diagnosis::GroupCalls& group) const;

 private:
  void CompareHashes(const diagnosis::GroupCalls& group, OrderQueue& orders);
  void CollectReplies(const diagnosis::GroupCalls& group);
  void CompareHistories(const diagnosis::GroupCalls& group, OrderQueue& orders);
  void Pin(const diagnosis::GroupCalls& group, int64_t number, OrderQueue& orders);
  void Ask(const diagnosis::Caller& caller, v1::HistoryRequest request, OrderQueue& orders);

  // The hashes have been compared up to this call.
  int64_t compared_ = 0;
  // The maps are by rank. Each one's hash when they last differed, so that only later calls count.
  absl::flat_hash_map<int, uint64_t> base_;
  // The sequence number of its host's reports at which to stop waiting for a reply.
  absl::flat_hash_map<int, int64_t> awaited_;
  // Of those that have been asked for theirs.
  absl::flat_hash_map<int, v1::CallHistory> histories_;
  int64_t pinned_ = 0;
  std::optional<diagnosis::DivergentRange> proof_;
};

// The search in one training.
class MismatchSearch {
 public:
  // To be called for each snapshot.
  void Update(std::span<const diagnosis::GroupCalls> groups, OrderQueue& orders);

  // Whether hosts should report again soon, and stay to be asked though their ranks have exited.
  bool pending() const { return pending_; }
  // Null unless the search has ended in a mismatch whose calls cannot be shown.
  const diagnosis::DivergentRange* range() const { return range_ ? &*range_ : nullptr; }

 private:
  // By name, generation, first rank and number of ranks. If one changes, the search starts over.
  absl::flat_hash_map<std::tuple<std::string, int, int, size_t>, GroupSearch> groups_;
  bool pending_ = false;
  std::optional<diagnosis::DivergentRange> range_;
};

}  // namespace hangdog::coordinator

#endif  // HANGDOG_SERVER_COORDINATOR_MISMATCH_SEARCH_H_
