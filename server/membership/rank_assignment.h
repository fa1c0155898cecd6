// Which training each rank belongs to. A rank stays in the one that it was first assigned to,
// though others come and go.
#ifndef HANGDOG_SERVER_MEMBERSHIP_RANK_ASSIGNMENT_H_
#define HANGDOG_SERVER_MEMBERSHIP_RANK_ASSIGNMENT_H_

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "server/membership/training.h"

namespace hangdog::membership {

class RankAssignment {
 public:
  // `processes` are all the job's, less the workers, and `time` is its own, in seconds. Gives
  // trainings of members only, oldest first.
  std::vector<Training> Assign(const std::vector<Member>& processes, double time);

 private:
  // A process's id, and the number of one of its memberships.
  using MembershipKey = std::pair<int64_t, int>;
  // The trainings' numbers, by agent.
  using Assignments = absl::flat_hash_map<std::string, absl::flat_hash_map<MembershipKey, int64_t>>;

  Assignments assignments_;
  // By the training's number: when a member was first seen to have met all its peers.
  std::map<int64_t, double> met_;
  int64_t last_training_ = 0;
};

}  // namespace hangdog::membership

#endif  // HANGDOG_SERVER_MEMBERSHIP_RANK_ASSIGNMENT_H_
