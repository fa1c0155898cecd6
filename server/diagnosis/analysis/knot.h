// The waits that cannot end, because each needs a call from a thread that is itself in one of them.
#ifndef HANGDOG_SERVER_DIAGNOSIS_ANALYSIS_KNOT_H_
#define HANGDOG_SERVER_DIAGNOSIS_ANALYSIS_KNOT_H_

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "server/diagnosis/analysis/look.h"

namespace hangdog::diagnosis {

enum class Standard : uint8_t {
  // Every thread that might make the awaited call is itself in the knot.
  kProof,
  // Some thread of the awaited rank is, and the rank shows no sign of work.
  kSuspicion,
};

struct Knot {
  // By rank; empty if there is no knot.
  std::vector<const Waiter*> waiters;
  // For the hold of each, the waits that keep it from ending. There is at least one.
  absl::flat_hash_map<const Hold*, std::vector<const Waiter*>> holders;

  const std::vector<const Waiter*>& HoldersOf(const Waiter& waiter) const {
    return holders.at(waiter.hold);
  }
};

Knot FindKnot(Standard standard, const Look& look);

// For each of the knot's waiters, whether it is on a cycle that leads on to no other. The rest are
// bystanders, even where they form a cycle of their own.
std::vector<bool> OnFirstCycle(const Knot& knot);

}  // namespace hangdog::diagnosis

#endif  // HANGDOG_SERVER_DIAGNOSIS_ANALYSIS_KNOT_H_
