// One round of a job's rendezvous: the ranks or nodes that have arrived for its next attempt.
#ifndef HANGDOG_SERVER_RENDEZVOUS_ROUND_H_
#define HANGDOG_SERVER_RENDEZVOUS_ROUND_H_

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/time/time.h"
#include "hangdog/v1/rendezvous.pb.h"

namespace hangdog::rendezvous {

// It is not stored: after a restart, those who wait arrive again.
class Round {
 public:
  struct Participant {
    std::string client;
    v1::Arrival arrival;
    // Rises with each arrival.
    int64_t order = 0;
  };

  // By member.
  using Participants = std::unordered_map<std::string, Participant>;

  // Refuses a rank that is taken and a size that differs, and names both sides. The member must not
  // be there yet.
  absl::Status Add(const std::string& client, const v1::Arrival& arrival, absl::Time now);
  // The member must be there.
  Participant Remove(const std::string& member);

  // Null if it has not arrived.
  const Participant* Find(const std::string& member) const;
  const Participants& participants() const { return participants_; }
  // Any one of them, since all agree on the sizes. There must be one.
  const v1::Arrival& any() const { return participants_.begin()->second.arrival; }
  int size() const { return static_cast<int>(participants_.size()); }

  // Whether it is full, or has had enough members for the length of its last call.
  bool IsDue(absl::Time now) const;
  // Takes out those who start now, by rank. If there are too many, the `preferred` members and then
  // the earliest are chosen.
  std::vector<Participant> AssignRanks(const std::set<std::string>& preferred);
  // Who has arrived and who is missing, for one whose wait has run out.
  std::string DescribeAbsence() const;

 private:
  Participants participants_;
  // Those that have chosen their ranks.
  absl::flat_hash_map<int, const Participant*> claims_;
  int64_t last_order_ = 0;
  std::optional<absl::Time> enough_since_;
};

// Refuses a newcomer whose sizes are not those of `other`, and names both.
absl::Status CheckSizes(const v1::Arrival& newcomer, const v1::Arrival& other);

// "rank 2 (pid 812 on node1)", or without the rank where there is none.
std::string NameOf(const v1::Arrival& arrival);

}  // namespace hangdog::rendezvous

#endif  // HANGDOG_SERVER_RENDEZVOUS_ROUND_H_
