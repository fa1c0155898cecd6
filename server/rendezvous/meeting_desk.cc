#include "server/rendezvous/meeting_desk.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/strings/str_cat.h"
#include "proto/calls.h"

namespace hangdog::rendezvous {
namespace {

// Time for a node to make its next hold, or to connect again.
constexpr absl::Duration kBetweenHolds = absl::Seconds(5);
constexpr char kClosed[] = "the job has ended, so its rendezvous is closed";

v1::Party PartyOf(const v1::Attempt& attempt) {
  return attempt.members().empty() ? v1::PARTY_UNSPECIFIED : attempt.members(0).party();
}

std::set<std::string> MembersOf(const v1::Attempt& attempt) {
  std::set<std::string> members;
  for (const v1::Arrival& arrival : attempt.members()) members.insert(arrival.member());
  return members;
}

v1::CallResponse SeatAnswer(const v1::CallRequest& call, const v1::Attempt& attempt, int rank) {
  v1::CallResponse answer = AnswerTo(call);
  answer.mutable_seat()->set_attempt(attempt.number());
  answer.mutable_seat()->set_rank(rank);
  answer.mutable_seat()->set_size(attempt.members_size());
  return answer;
}

}  // namespace

MeetingDesk::MeetingDesk(Archive archive, const std::vector<v1::Attempt>& attempts, absl::Time now)
    : archive_(archive) {
  for (const v1::Attempt& attempt : attempts) attempts_[attempt.number()] = attempt;
  KeepSeatsFrom(now);
}

const v1::Attempt& MeetingDesk::Latest(v1::Party party) const {
  for (const auto& [number, attempt] : std::views::reverse(attempts_)) {
    if (PartyOf(attempt) == party) return attempt;
  }
  return v1::Attempt::default_instance();
}

std::optional<OpenCall> MeetingDesk::Take(const std::string& client) {
  std::optional<OpenCall> open = waiting_.Take(client);
  if (open && open->call.has_join()) {
    MeetingOf(open->call.join().party()).Remove(open->call.join().member());
  }
  return open;
}

void MeetingDesk::Join(OpenCall open, absl::Time now) {
  const v1::CallRequest& call = open.call;
  const v1::Party party = call.join().party();
  const std::string& member = call.join().member();
  std::optional<v1::CallResponse> answer;
  absl::Status status = archive_.Transact(
      [&](state::JobRecords& records) { answer = records.GetAnswer(call.client()); });
  // It was seated, and has not heard.
  if (answer && answer->sequence() >= call.sequence()) {
    open.line->Send(*std::move(answer));
    return;
  }
  if (Latest(party).closed() &&
      std::ranges::count(Latest(party).members(), member, &v1::Arrival::member) > 0) {
    open.line->Send(FaultAnswer(call, v1::FAULT_CLOSED, kClosed));
    return;
  }
  Meeting& meeting = MeetingOf(party);
  if (const Meeting::Guest* before = meeting.Find(member)) {
    const OpenCall earlier = *Take(std::string(before->client));
    earlier.line->Send(
        FaultAnswer(earlier.call, v1::FAULT_REFUSED, "this process has joined a second time"));
  }
  // Else a stray node would set the terms, and those that run be refused when they come back.
  if (party == v1::PARTY_NODES && AwaitsSeatHolder(now)) {
    status.Update(CheckSizes(call.join(), Latest(party).members(0)));
  }
  if (status.ok()) status = meeting.Admit(call.client(), call.join(), now);
  if (!status.ok()) {
    open.line->Send(FaultAnswer(call, status));
    return;
  }
  waiting_.Add(std::move(open));
  if (meeting.IsDue(now) && (party == v1::PARTY_RANKS || !AwaitsSeatHolder(now))) Start(party, now);
}

void MeetingDesk::Start(v1::Party party, absl::Time now) {
  v1::Attempt attempt;
  attempt.set_number(attempts_.empty() ? 1 : attempts_.rbegin()->first + 1);
  std::vector<OpenCall> joins;
  // Only nodes can be more than there are seats.
  const std::set<std::string> preferred = MembersOf(Latest(v1::PARTY_NODES));
  for (Meeting::Guest& guest : MeetingOf(party).Seat(preferred)) {
    *attempt.add_members() = std::move(guest.arrival);
    joins.push_back(*waiting_.Take(guest.client));
  }
  std::vector<int64_t> outdated;
  for (const auto& [number, earlier] : attempts_) {
    if (PartyOf(earlier) == party) outdated.push_back(number);
  }
  outdated.resize(outdated.size() - std::min(outdated.size(), kAttemptsKept - 1));

  std::vector<v1::CallResponse> seats;
  seats.reserve(joins.size());
  const absl::Status status = archive_.Transact([&](state::JobRecords& records) {
    for (const int64_t number : outdated) records.RemoveAttempt(number);
    records.SetAttempt(attempt);
    for (int rank = 0; rank < std::ssize(joins); ++rank) {
      records.SetAnswer(attempt.number(),
                        seats.emplace_back(SeatAnswer(joins[rank].call, attempt, rank)));
    }
  });
  std::map<Line*, std::vector<v1::CallResponse>> by_line;
  for (int rank = 0; rank < std::ssize(joins); ++rank) {
    by_line[joins[rank].line.get()].push_back(status.ok() ? std::move(seats[rank])
                                                          : FaultAnswer(joins[rank].call, status));
  }
  for (auto& [line, answers] : by_line) line->SendAll(std::move(answers));
  if (!status.ok()) return;
  for (const int64_t number : outdated) attempts_.erase(number);
  attempts_[attempt.number()].Swap(&attempt);
  if (party == v1::PARTY_NODES) KeepSeatsFrom(now);
}

void MeetingDesk::KeepSeatsFrom(absl::Time now) {
  seat_kept_until_.clear();
  for (const v1::Arrival& node : Latest(v1::PARTY_NODES).members()) {
    seat_kept_until_[node.rank()] = now + kBetweenHolds;
  }
}

void MeetingDesk::Hold(OpenCall open) {
  const v1::Attempt& attempt = attempts_.at(open.call.attempt());
  if (attempt.closed()) {
    open.line->Send(FaultAnswer(open.call, v1::FAULT_CLOSED, kClosed));
    return;
  }
  // From here on, the seat is free as soon as the node leaves.
  if (&attempt == &Latest(v1::PARTY_NODES)) seat_kept_until_.erase(open.call.rank());
  waiting_.Add(std::move(open));
}

void MeetingDesk::Disconnect(const std::string& client, absl::Time now) {
  const std::optional<OpenCall> open = Take(client);
  if (open && open->call.has_hold()) KeepSeat(open->call, now);
}

void MeetingDesk::KeepSeat(const v1::CallRequest& hold, absl::Time now) {
  if (hold.attempt() != Latest(v1::PARTY_NODES).number()) return;
  seat_kept_until_[hold.rank()] = now + kBetweenHolds;
}

void MeetingDesk::Close(const OpenCall& open) {
  v1::Attempt attempt = attempts_.at(open.call.attempt());
  // Those that wait after an earlier close belong to the job's next run.
  if (attempt.closed() || attempt.number() != Latest(v1::PARTY_NODES).number()) {
    open.line->Send(AnswerTo(open.call));
    return;
  }
  attempt.set_closed(true);
  const absl::Status status =
      archive_.Transact([&](state::JobRecords& records) { records.SetAttempt(attempt); });
  open.line->Send(status.ok() ? AnswerTo(open.call) : FaultAnswer(open.call, status));
  if (!status.ok()) return;
  attempts_[attempt.number()] = attempt;
  for (const std::string& client : waiting_.Where([](const OpenCall& other) {
         return other.call.has_hold() || other.call.join().party() == v1::PARTY_NODES;
       })) {
    const OpenCall turned_away = *Take(client);
    turned_away.line->Send(FaultAnswer(turned_away.call, v1::FAULT_CLOSED, kClosed));
  }
}

// Else newcomers would start a second training beside the one that runs.
bool MeetingDesk::AwaitsSeatHolder(absl::Time now) const {
  const v1::Attempt& running = Latest(v1::PARTY_NODES);
  if (running.closed()) return false;
  std::set<int> held;
  for (const auto& [rank, until] : seat_kept_until_) {
    if (now < until) held.insert(rank);
  }
  for (const auto& [client, open] : waiting_.calls()) {
    if (open.call.has_hold() && open.call.attempt() == running.number()) {
      held.insert(open.call.rank());
    }
  }
  return std::ranges::any_of(running.members(), [&](const v1::Arrival& node) {
    return held.contains(node.rank()) && nodes_.Find(node.member()) == nullptr;
  });
}

int MeetingDesk::CountNodesToAdmit() const {
  const auto& members = Latest(v1::PARTY_NODES).members();
  const auto is_back = [&](const v1::Arrival& node) {
    return nodes_.Find(node.member()) != nullptr;
  };
  const bool has_room = members.empty() || members.size() < members[0].max_size();
  return has_room || std::ranges::any_of(members, is_back) ? nodes_.size() : 0;
}

void MeetingDesk::UpdateNodes(absl::Time now) {
  if (nodes_.IsDue(now) && !AwaitsSeatHolder(now)) Start(v1::PARTY_NODES, now);
  const int64_t running = Latest(v1::PARTY_NODES).number();
  const int to_admit = CountNodesToAdmit();
  // A node that an attempt has started without must join again.
  const auto count_for = [&](const OpenCall& open) {
    return open.call.attempt() == running ? to_admit : 1;
  };
  for (const std::string& client : waiting_.Where([&](const OpenCall& open) {
         return open.call.has_hold() &&
                (open.call.hold() != count_for(open) || open.deadline <= now);
       })) {
    const OpenCall hold = *Take(client);
    KeepSeat(hold.call, now);
    v1::CallResponse answer = AnswerTo(hold.call);
    answer.set_number(count_for(hold));
    hold.line->Send(std::move(answer));
  }
}

std::string MeetingDesk::DescribeAbsence(v1::Party party) {
  const Meeting& meeting = MeetingOf(party);
  const v1::Attempt& latest = Latest(party);
  if (meeting.size() >= meeting.guests().begin()->second.arrival.min_size()) {
    return latest.number() == 0 || latest.closed()
               ? "timed out before the last call for more nodes was over"
               : absl::StrCat("timed out waiting for a seat: attempt ", latest.number(),
                              " of this job runs with ", latest.members_size(), " nodes");
  }
  return absl::StrCat("timed out waiting for the others; ", meeting.DescribeAbsence(),
                      "; check that all have started, with the same coordinator and job name");
}

void MeetingDesk::Tick(absl::Time now) {
  UpdateNodes(now);
  // Once for each meeting, before any has left it.
  std::map<v1::Party, std::string> messages;
  for (const std::string& client :
       waiting_.Where([&](const OpenCall& open) { return open.deadline <= now; })) {
    const v1::Party party = waiting_.calls().at(client).call.join().party();
    if (!messages.contains(party)) messages[party] = DescribeAbsence(party);
    const OpenCall open = *Take(client);
    open.line->Send(FaultAnswer(open.call, v1::FAULT_TIMED_OUT, messages[party]));
  }
}

}  // namespace hangdog::rendezvous
