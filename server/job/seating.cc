#include "server/job/seating.h"

#include <algorithm>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "proto/store.h"
#include "server/job/launches.h"
#include "server/job/stores.h"

namespace hangdog::job {
namespace {

struct Room {
  std::vector<Member> members;
  // Since one of them was first seen to have met all its peers.
  double met_seconds_ago = 0;
};
using Rooms = std::map<int64_t, Room>;

// A report may have been this long on its way.
constexpr double kDelaySeconds = 2;

bool WasThereFor(const Member& member, const Member& newcomer) {
  const double gone_for =
      std::max({member.membership->left_seconds_ago(), member.process->exit().seconds_ago(),
                member.heard ? 0 : member.silent_seconds});
  return gone_for <= newcomer.membership->began_seconds_ago();
}

// A failed attempt to join gives its place to the next.
bool IsAbandoned(const Member& member) {
  return member.membership->phase() == v1::PHASE_JOIN_FAILED && !member.current();
}

// Its host may be started again while the others still wait, and a new process take its rank.
bool IsStranded(const Member& member) {
  return !HasJoined(member) && (!member.alive() || !member.heard);
}

// `members` are sorted by rank.
void DropTheReplaced(std::vector<Member>& members) {
  if (std::ranges::none_of(members, IsStranded)) return;
  const std::vector<Member> all = members;
  std::erase_if(members, [&](const Member& member) {
    const auto came_later = [&](const Member& other) {
      return other.membership->began_seconds_ago() < member.membership->began_seconds_ago();
    };
    return IsStranded(member) &&
           std::ranges::any_of(std::ranges::equal_range(all, member.rank, {}, &Member::rank),
                               came_later);
  });
}

// With NCCL, init_process_group can return before the others have come.
bool HasMetAllPeers(const Member& member) {
  const v1::Membership& membership = *member.membership;
  if (!HasJoined(member) || membership.groups().empty()) return false;
  const v1::Group& world = membership.groups(0);
  return world.backend() == "gloo" || !StoreJob(membership.store()).empty() ||
         std::ranges::count(world.calls(), v1::CALL_STATE_DONE, &v1::Call::state) > 0;
}

enum class Fit : uint8_t { kNone, kDuplicate, kFree };

Fit FitOf(const Member& newcomer, const Room& candidate) {
  const std::vector<Member>& room = candidate.members;
  const bool across_hosts = room.front().host != newcomer.host || SpanHosts(room);
  // It belongs to a later run, though this one may lack a host that has left.
  if (across_hosts &&
      newcomer.membership->began_seconds_ago() + kDelaySeconds < candidate.met_seconds_ago) {
    return Fit::kNone;
  }
  const auto is_sibling = [&](const Member& member) {
    return member.process->has_slot() && LaunchOf(member) == LaunchOf(newcomer) &&
           member.membership->number() == newcomer.membership->number();
  };
  const auto awaits = [&](const Member& member) {
    return CompareStores(member, newcomer) != SameStore::kNo &&
           (WasThereFor(member, newcomer) || is_sibling(member));
  };
  if (std::ranges::none_of(room, awaits)) return Fit::kNone;

  const Member* holder = nullptr;
  int joined = 0;
  for (const Member& member : room) {
    if (IsAbandoned(member) || (across_hosts && IsStranded(member))) continue;
    if (member.process == newcomer.process) return Fit::kNone;
    if (member.rank == newcomer.rank) holder = &member;
    if (HasJoined(member)) ++joined;
  }
  const bool complete = joined >= room.front().membership->world_size();
  if (complete && std::ranges::none_of(room, is_sibling)) return Fit::kNone;
  if (holder == nullptr) return Fit::kFree;
  const bool clash =
      WasThereFor(*holder, newcomer) && !newcomer.membership->store().empty() &&
      (holder->host == newcomer.host || CompareStores(*holder, newcomer) == SameStore::kYes);
  return clash ? Fit::kDuplicate : Fit::kNone;
}

// 0 if it fits none.
int64_t ChooseRoom(const Member& newcomer, const Rooms& rooms) {
  int64_t chosen = 0;
  for (const auto& [number, room] : rooms) {
    const Fit fit = FitOf(newcomer, room);
    if (fit == Fit::kFree) return number;
    if (fit == Fit::kDuplicate) chosen = number;
  }
  return chosen;
}

int CommonWorldSize(const std::vector<Member>& members) {
  std::map<int, int> votes;
  for (const Member& member : members) ++votes[member.membership->world_size()];
  return std::ranges::max_element(votes, {}, [](const auto& vote) { return vote.second; })->first;
}

// Stores of the user's own making cannot be told apart, which matters once two are in use.
void MarkAmbiguous(std::vector<Training>& trainings) {
  for (Training& training : trainings) {
    const Member& first = training.members.front();
    if (!first.membership->store().empty()) continue;
    training.ambiguous = std::ranges::any_of(trainings, [&](const Training& other) {
      const Member& theirs = other.members.front();
      return &other != &training && CompareStores(first, theirs) == SameStore::kYes &&
             first.membership->number() == theirs.membership->number() &&
             WasThereFor(first, theirs) && WasThereFor(theirs, first);
    });
  }
}

}  // namespace

void Seating::Age(double seconds) {
  for (auto& [number, since] : met_seconds_ago_) since += seconds;
}

std::vector<Training> Seating::Seat(const std::vector<Member>& processes) {
  Rooms rooms;
  std::vector<Member> newcomers;
  std::map<Ticket, int64_t> seats;
  for (Member member : processes) {
    for (const v1::Membership& membership : member.process->memberships()) {
      member.membership = &membership;
      member.rank = membership.rank();
      if (auto seat = seats_.extract({member.key(), membership.number()})) {
        rooms[seat.mapped()].members.push_back(member);
        seats.insert(std::move(seat));
      } else {
        newcomers.push_back(member);
      }
    }
  }
  std::erase_if(met_seconds_ago_, [&](const auto& met) { return !rooms.contains(met.first); });
  for (const auto& [number, since] : met_seconds_ago_) rooms[number].met_seconds_ago = since;

  std::ranges::stable_sort(newcomers, std::greater(),
                           [](const Member& m) { return m.membership->began_seconds_ago(); });
  for (const Member& newcomer : newcomers) {
    int64_t number = ChooseRoom(newcomer, rooms);
    if (number == 0) number = ++last_training_;
    rooms[number].members.push_back(newcomer);
    seats[{newcomer.key(), newcomer.membership->number()}] = number;
  }
  seats_ = std::move(seats);

  std::vector<Training> trainings;
  for (auto& [number, room] : rooms) {
    std::vector<Member>& members = room.members;
    std::erase_if(members, IsAbandoned);
    if (members.empty()) continue;
    if (std::ranges::any_of(members, HasMetAllPeers)) met_seconds_ago_.try_emplace(number, 0);
    std::ranges::stable_sort(members, {}, &Member::rank);
    if (SpanHosts(members)) DropTheReplaced(members);
    trainings.push_back({.id = absl::StrCat("training ", number),
                         .world_size = CommonWorldSize(members),
                         .members = std::move(members)});
  }
  MarkAmbiguous(trainings);
  return trainings;
}

}  // namespace hangdog::job
