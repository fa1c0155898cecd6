// Answers the calls by which a job's ranks and nodes meet, and keeps its attempts.
#ifndef HANGDOG_SERVER_RENDEZVOUS_MEETING_DESK_H_
#define HANGDOG_SERVER_RENDEZVOUS_MEETING_DESK_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "server/rendezvous/archive.h"
#include "server/rendezvous/meeting.h"
#include "server/rendezvous/seats.h"
#include "server/rendezvous/waiting_room.h"

namespace hangdog::rendezvous {

// Of ranks and of nodes, each.
inline constexpr size_t kAttemptsKept = 8;

class MeetingDesk {
 public:
  // `attempts` are those in the archive.
  MeetingDesk(Archive archive, const std::vector<v1::Attempt>& attempts, absl::Time now);

  void Join(OpenCall open, absl::Time now);
  void Hold(OpenCall open);
  // The attempt must be among attempts().
  void Close(const OpenCall& open);
  void Release(const OpenCall& open);
  void Withdraw(const std::string& client) { Take(client); }
  // As Withdraw, for a client that may yet come back by another line.
  void Disconnect(const std::string& client, absl::Time now);
  // Ends the waits that have run out, and brings the nodes up to date.
  void Tick(absl::Time now);

  const std::map<int64_t, v1::Attempt>& attempts() const { return attempts_; }
  // An empty one, whose number is 0, if there is none.
  const v1::Attempt& Latest(v1::Party party) const;
  const WaitingRoom& waiting() const { return waiting_; }

 private:
  Meeting& MeetingOf(v1::Party party) { return party == v1::PARTY_NODES ? nodes_ : ranks_; }
  std::optional<OpenCall> Take(const std::string& client);
  void Start(v1::Party party, absl::Time now);
  void KeepSeat(const v1::CallRequest& hold, absl::Time now);
  void KeepSeatsFrom(absl::Time now);
  // Stores a change to an attempt, and answers `open`. Returns whether it was stored.
  bool Revise(const v1::Attempt& attempt, const OpenCall& open);
  // The answer for a node that may not join, if this is one.
  std::optional<v1::CallResponse> TurnAway(const v1::CallRequest& call, absl::Time now) const;
  Seats SeatsAt(absl::Time now) const;
  void UpdateHolds(const Seats& seats, absl::Time now);
  void UpdateNewcomers(const Seats& seats, absl::Time now);
  std::string DescribeAbsence(v1::Party party);

  Archive archive_;
  std::map<int64_t, v1::Attempt> attempts_;
  Meeting ranks_;
  Meeting nodes_;
  // Joins and holds.
  WaitingRoom waiting_;
  // By rank in the latest attempt of nodes: until when a node is expected to make its next hold.
  std::map<int, absl::Time> seat_kept_until_;
};

}  // namespace hangdog::rendezvous

#endif  // HANGDOG_SERVER_RENDEZVOUS_MEETING_DESK_H_
