#include "server/rendezvous/meeting_desk.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/rpc/calls.h"

namespace hangdog::rendezvous {
namespace {

// Time for a node to make its next hold, or to connect again.
constexpr absl::Duration kBetweenHolds = absl::Seconds(5);
// A hold's answer once the job is closed.
constexpr int kClosed = -1;

v1::Party PartyOf(const v1::Attempt& attempt) {
  return attempt.members().empty() ? v1::PARTY_UNSPECIFIED : attempt.members(0).party();
}

std::set<std::string> MembersOf(const v1::Attempt& attempt) {
  std::set<std::string> members;
  for (const v1::Arrival& arrival : attempt.members()) members.insert(arrival.member());
  return members;
}

bool IsMember(const v1::Arrival& node, const v1::Attempt& attempt) {
  return std::ranges::count(attempt.members(), node.member(), &v1::Arrival::member) > 0;
}

// A node that is late comes from a host that had no seat. Several can share a host, though, so one
// that would run the job alone is never taken for the first of another run.
bool BeginsAnotherRun(const v1::Arrival& node, const v1::Attempt& finished) {
  return node.rerun() || (node.min_size() > 1 && std::ranges::count(finished.members(), node.host(),
                                                                    &v1::Arrival::host) > 0);
}

// For a node of the run that `closed` has ended.
v1::CallResponse ClosedAnswer(const v1::CallRequest& call, const v1::Attempt& closed) {
  if (closed.finished() && !IsMember(call.join(), closed)) {
    return FaultAnswer(call, v1::FAULT_FINISHED, "the job has finished without this node");
  }
  return FaultAnswer(call, v1::FAULT_CLOSED, "the job has ended, so its rendezvous is closed");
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
      [&](storage::JobRecords& records) { answer = records.GetAnswer(call.client()); });
  // It was seated, and has not heard.
  if (answer && answer->sequence() >= call.sequence()) {
    open.line->Send(*std::move(answer));
    return;
  }
  if (auto refusal = party == v1::PARTY_NODES ? TurnAway(call, now) : std::nullopt) {
    open.line->Send(*std::move(refusal));
    return;
  }
  Meeting& meeting = MeetingOf(party);
  if (const Meeting::Guest* before = meeting.Find(member)) {
    const OpenCall earlier = *Take(std::string(before->client));
    earlier.line->Send(
        FaultAnswer(earlier.call, v1::FAULT_REFUSED, "this process has joined a second time"));
  }
  if (status.ok()) status = meeting.Admit(call.client(), call.join(), now);
  if (!status.ok()) {
    open.line->Send(FaultAnswer(call, status));
    return;
  }
  waiting_.Add(std::move(open));
  if (meeting.IsDue(now) && (party == v1::PARTY_RANKS || !SeatsAt(now).AreTaken())) {
    Start(party, now);
  }
}

std::optional<v1::CallResponse> MeetingDesk::TurnAway(const v1::CallRequest& call,
                                                      absl::Time now) const {
  const v1::Arrival& node = call.join();
  const v1::Attempt& latest = Latest(v1::PARTY_NODES);
  for (const auto& [number, attempt] : attempts_) {
    const bool is_of_run = node.last_attempt() > 0 && node.last_attempt() <= number;
    if (attempt.closed() && (is_of_run || IsMember(node, attempt))) {
      return ClosedAnswer(call, attempt);
    }
  }
  if (latest.finished() && !BeginsAnotherRun(node, latest)) {
    return FaultAnswer(call, v1::FAULT_CLOSED,
                       "the job has finished, so its rendezvous is closed; to run it again, use "
                       "another --rdzv-id, or add --rdzv-conf=rerun=true on each node");
  }
  if (!node.told().empty() && node.last_attempt() > latest.number()) {
    return FaultAnswer(call, v1::FAULT_REFUSED,
                       "the coordinator has lost the attempt that this node is a spare of, which "
                       "may still be running; start the coordinator with its former --state-dir");
  }
  // Else a stray node would set the terms, and those that run be refused when they come back.
  if (latest.number() > 0 && !latest.closed() && node.replace_attempt() != latest.number()) {
    const absl::Status status = CheckSizes(node, latest.members(0));
    if (!status.ok() && SeatsAt(now).AreTaken()) return FaultAnswer(call, status);
  }
  return std::nullopt;
}

void MeetingDesk::Start(v1::Party party, absl::Time now) {
  v1::Attempt attempt;
  attempt.set_number(attempts_.empty() ? 1 : attempts_.rbegin()->first + 1);
  std::vector<OpenCall> joins;
  // Only nodes can be more than there are seats.
  const std::set<std::string> preferred = MembersOf(Latest(v1::PARTY_NODES));
  for (Meeting::Guest& guest : MeetingOf(party).Seat(preferred)) {
    guest.arrival.clear_told();
    guest.arrival.clear_released();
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
  const absl::Status status = archive_.Transact(
      [&](storage::JobRecords& records) {
        for (const int64_t number : outdated) records.RemoveAttempt(number);
        records.SetAttempt(attempt);
        for (int rank = 0; rank < std::ssize(joins); ++rank) {
          records.SetAnswer(attempt.number(),
                            seats.emplace_back(SeatAnswer(joins[rank].call, attempt, rank)));
        }
      },
      storage::Sync::kNow);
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

void MeetingDesk::Hold(OpenCall open) { waiting_.Add(std::move(open)); }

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
  attempt.set_finished(open.call.close().finished());
  if (!Revise(attempt, open)) return;
  for (const std::string& client : waiting_.Where(
           [](const OpenCall& other) { return other.call.join().party() == v1::PARTY_NODES; })) {
    const OpenCall turned_away = *Take(client);
    turned_away.line->Send(ClosedAnswer(turned_away.call, attempt));
  }
}

void MeetingDesk::Release(const OpenCall& open) {
  const std::string& member = open.call.release();
  if (const Meeting::Guest* guest = nodes_.Find(member)) {
    const OpenCall join = *Take(std::string(guest->client));
    join.line->Send(FaultAnswer(join.call, v1::FAULT_REFUSED, "this node has left"));
  }
  v1::Attempt attempt = Latest(v1::PARTY_NODES);
  const auto node = std::ranges::find(*attempt.mutable_members(), member, &v1::Arrival::member);
  if (node == attempt.mutable_members()->end()) {
    open.line->Send(AnswerTo(open.call));
    return;
  }
  node->set_released(true);
  Revise(attempt, open);
}

bool MeetingDesk::Revise(const v1::Attempt& attempt, const OpenCall& open) {
  const absl::Status status = archive_.Transact(
      [&](storage::JobRecords& records) { records.SetAttempt(attempt); }, storage::Sync::kNow);
  open.line->Send(status.ok() ? AnswerTo(open.call) : FaultAnswer(open.call, status));
  if (status.ok()) attempts_[attempt.number()] = attempt;
  return status.ok();
}

Seats MeetingDesk::SeatsAt(absl::Time now) const {
  const v1::Attempt& latest = Latest(v1::PARTY_NODES);
  std::set<int> holding;
  for (const auto& [client, open] : waiting_.calls()) {
    if (open.call.has_hold() && open.call.attempt() == latest.number()) {
      holding.insert(open.call.rank());
    }
  }
  std::set<int> expected;
  for (const auto& [rank, until] : seat_kept_until_) {
    if (now < until) expected.insert(rank);
  }
  return {latest, nodes_, holding, expected};
}

void MeetingDesk::UpdateHolds(const Seats& seats, absl::Time now) {
  const v1::Attempt& latest = Latest(v1::PARTY_NODES);
  const int to_admit = latest.closed() ? kClosed : seats.ShouldMakeWay() ? nodes_.size() : 0;
  // A node that an attempt has started without must stop its workers, and join again.
  const auto count_for = [&](const OpenCall& open) {
    return open.call.attempt() == latest.number() ? to_admit : 1;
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

// A node is answered when it has another reason to wait, which starts its timeout afresh.
void MeetingDesk::UpdateNewcomers(const Seats& seats, absl::Time now) {
  const v1::Attempt& latest = Latest(v1::PARTY_NODES);
  const std::string reason = seats.DescribeWait();
  for (const std::string& client : waiting_.Where(
           [](const OpenCall& open) { return open.call.join().party() == v1::PARTY_NODES; })) {
    const OpenCall& open = waiting_.calls().at(client);
    const v1::Arrival& node = open.call.join();
    v1::CallResponse answer = FaultAnswer(
        open.call, v1::FAULT_WAITING, reason.empty() && seats.AreTaken() ? node.told() : reason);
    answer.set_number(seats.NeedNoMoreNodes() ? latest.number() : node.last_attempt());
    const bool is_news = answer.message() != node.told() || answer.number() != node.last_attempt();
    const bool is_spare = answer.number() > 0 && !answer.message().empty();
    if (!is_news && (!is_spare || now < open.deadline)) continue;
    for (std::string& member : seats.UnreachableOn(node.host())) {
      answer.add_values(std::move(member));
    }
    Take(client)->line->Send(std::move(answer));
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
  if (nodes_.IsDue(now) && !SeatsAt(now).AreTaken()) Start(v1::PARTY_NODES, now);
  const Seats seats = SeatsAt(now);
  UpdateHolds(seats, now);
  UpdateNewcomers(seats, now);
  // Once for each meeting, before any has left it.
  std::map<v1::Party, std::string> messages;
  for (const std::string& client :
       waiting_.Where([&](const OpenCall& open) { return open.deadline <= now; })) {
    const v1::Party party = waiting_.calls().at(client).call.join().party();
    if (!messages.contains(party)) messages[party] = DescribeAbsence(party);
    const OpenCall open = *Take(client);
    const std::string& told = open.call.join().told();
    open.line->Send(FaultAnswer(open.call, v1::FAULT_TIMED_OUT,
                                told.empty() ? messages[party] : "timed out: " + told));
  }
}

}  // namespace hangdog::rendezvous
