// Finds the numbers at which the members of a group made conflicting calls.
#ifndef HANGDOG_SERVER_DIAGNOSIS_ANALYSIS_DIVERGENCE_H_
#define HANGDOG_SERVER_DIAGNOSIS_ANALYSIS_DIVERGENCE_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "server/membership/training.h"

namespace hangdog::diagnosis {

struct Caller {
  const membership::Member* member = nullptr;
  const v1::Group* group = nullptr;
  const v1::Call* call = nullptr;
};

// Members whose calls agree.
using Side = std::vector<Caller>;

struct Divergence {
  int64_t number = 0;
  // Two or more, smallest first.
  std::vector<Side> sides;
  // The group's members that are watched.
  std::shared_ptr<const std::vector<const membership::Member*>> members;
  // How many of those have yet to make the call.
  int late = 0;
  // How many calls cannot be put on a side, the late ones apart.
  int unknown = 0;
  // It is pending or has failed on some member.
  bool unfinished = false;
  bool inferred = false;

  const v1::Group& group() const { return *sides.front().front().group; }
};

// For each group that has any, its divergences in order.
std::vector<std::vector<Divergence>> FindDivergences(const membership::Training& training);

// The ranks outside the largest side; none unless that would stay the largest whichever side the
// `undecided` took. `sides` are smallest first.
std::vector<int> Minority(const std::vector<std::vector<int>>& sides, int undecided);

std::vector<int> RanksOfSide(const Side& side);

}  // namespace hangdog::diagnosis

#endif  // HANGDOG_SERVER_DIAGNOSIS_ANALYSIS_DIVERGENCE_H_
