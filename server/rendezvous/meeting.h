// Those who have arrived for a job's next attempt.
#ifndef HANGDOG_SERVER_RENDEZVOUS_MEETING_H_
#define HANGDOG_SERVER_RENDEZVOUS_MEETING_H_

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
class Meeting {
 public:
  struct Guest {
    std::string client;
    v1::Arrival arrival;
    // Rises with each arrival.
    int64_t turn = 0;
  };

  // By member.
  using Guests = std::unordered_map<std::string, Guest>;

  // Refuses a rank that is taken and a size that differs, and names both sides. The member must not
  // be there yet.
  absl::Status Admit(const std::string& client, const v1::Arrival& arrival, absl::Time now);
  void Remove(const std::string& member);

  // Null if it has not arrived.
  const Guest* Find(const std::string& member) const;
  const Guests& guests() const { return guests_; }
  int size() const { return static_cast<int>(guests_.size()); }

  // Whether it is full, or has had enough members for the length of its last call.
  bool IsDue(absl::Time now) const;
  // Takes out those who start now, by rank. If there are too many, the `preferred` members and then
  // the earliest are chosen.
  std::vector<Guest> Seat(const std::set<std::string>& preferred);
  // Who has arrived and who is missing, for one whose wait has run out.
  std::string DescribeAbsence() const;

 private:
  void NoteDeparture(const v1::Arrival& arrival);
  // All agree on the sizes.
  const v1::Arrival& terms() const { return guests_.begin()->second.arrival; }

  Guests guests_;
  // Those that have chosen their ranks.
  absl::flat_hash_map<int, const Guest*> claims_;
  int64_t last_turn_ = 0;
  std::optional<absl::Time> enough_since_;
};

// Refuses a newcomer whose sizes are not those of `other`, and names both.
absl::Status CheckSizes(const v1::Arrival& newcomer, const v1::Arrival& other);

// "rank 2 (pid 812 on node1)", or without the rank where there is none.
std::string NameOf(const v1::Arrival& arrival);

}  // namespace hangdog::rendezvous

#endif  // HANGDOG_SERVER_RENDEZVOUS_MEETING_H_
