// Follows waits, from rank to rank, to the ranks that wait for nobody.
#ifndef HANGDOG_SERVER_DIAGNOSIS_ANALYSIS_CHAINS_H_
#define HANGDOG_SERVER_DIAGNOSIS_ANALYSIS_CHAINS_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "server/diagnosis/analysis/graph.h"
#include "server/diagnosis/analysis/look.h"

namespace hangdog::diagnosis {

// Ranks at the end of a chain of waits, and the threads of each that are awaited.
using Roots = std::map<const membership::Member*, std::vector<int32_t>>;

class Chains {
 public:
  // Of the waits that have lasted `least_seconds`, which must be no more than kSettledSeconds.
  Chains(const Look& look, double least_seconds);

  // The roots that `is_blamed` for one of `starts`. Each is tried with the first start that leads
  // to it, and with the first of each hold that needs it, so the most telling must come first.
  Roots RootsOf(const std::vector<const Waiter*>& starts,
                absl::FunctionRef<bool(const Waiter&, const membership::Member&)> is_blamed) const;
  // By rank.
  std::vector<const Waiter*> WaitersFor(const Roots& roots) const;

 private:
  void Link(const Waiter& waiter, const Look& look);

  std::vector<const Waiter*> waiters_;
  // The graph is one of holds.
  absl::flat_hash_map<const Hold*, size_t> nodes_;
  Graph graph_;
  // By node, those that it waits for itself.
  std::vector<Roots> roots_;
};

}  // namespace hangdog::diagnosis

#endif  // HANGDOG_SERVER_DIAGNOSIS_ANALYSIS_CHAINS_H_
