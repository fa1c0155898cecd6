// Follows waits, from rank to rank, to the ranks that wait for nobody.
#ifndef HANGDOG_SERVER_DIAGNOSIS_ANALYSIS_CHAINS_H_
#define HANGDOG_SERVER_DIAGNOSIS_ANALYSIS_CHAINS_H_

#include <cstdint>
#include <map>
#include <vector>

#include "absl/functional/function_ref.h"
#include "server/diagnosis/analysis/graph.h"
#include "server/diagnosis/analysis/snapshot.h"

namespace hangdog::diagnosis {

// Ranks at the end of a chain of waits, and the threads of each that are awaited.
using Roots = std::map<const Member*, std::vector<int32_t>>;

class Chains {
 public:
  // Of the waits that have lasted `min_seconds`, which must be no more than a settled wait.
  Chains(const Snapshot& snapshot, double min_seconds);

  // The roots that `is_blamed` for one of `starts`. Each is tried with the first start that leads
  // to it, and with the first of each dependency that needs it, so the most telling must come
  // first.
  Roots RootsOf(const Waiters& starts,
                absl::FunctionRef<bool(const Waiter&, const Member&)> is_blamed) const;
  // By rank.
  Waiters WaitersFor(const Roots& roots) const;

 private:
  void Link(const Waiter& waiter, const Snapshot& snapshot);

  Waiters waiters_;
  // The graph is one of dependencies.
  absl::flat_hash_map<const Dependency*, size_t> nodes_;
  Graph graph_;
  // By node, those that it waits for itself.
  std::vector<Roots> roots_;
};

}  // namespace hangdog::diagnosis

#endif  // HANGDOG_SERVER_DIAGNOSIS_ANALYSIS_CHAINS_H_
