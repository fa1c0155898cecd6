#include "server/membership/seating.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "server/membership/room.h"
#include "server/membership/stores.h"

namespace hangdog::membership {
namespace {

using Rooms = std::map<int64_t, Room>;

// 0 if it fits none.
int64_t ChooseRoom(const Member& newcomer, Rooms& rooms) {
  int64_t chosen = 0;
  for (auto& [number, room] : rooms) {
    const Fit fit = room.FitOf(newcomer);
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

std::vector<Training> Seating::Seat(const std::vector<Member>& processes, double time) {
  Rooms rooms;
  Seats seats;
  const auto ticket_of = [](const Member& member) {
    return Ticket(member.process->id(), member.membership->number());
  };
  const auto seat = [&](Member member, int64_t number) {
    seats[AgentOf(*member.host)][ticket_of(member)] = number;
    const auto met = met_.find(number);
    rooms.try_emplace(number, met == met_.end() ? 0 : time - met->second)
        .first->second.Add(std::move(member));
  };
  std::vector<Member> newcomers;
  for (const Member& process : processes) {
    for (const v1::Membership& membership : process.process->memberships()) {
      Member member = process;
      member.membership = &membership;
      member.rank = membership.rank();
      if (const auto old = seats_[AgentOf(*member.host)].extract(ticket_of(member))) {
        seat(std::move(member), old.mapped());
      } else {
        newcomers.push_back(std::move(member));
      }
    }
  }
  std::erase_if(met_, [&](const auto& met) { return !rooms.contains(met.first); });
  std::ranges::stable_sort(newcomers, std::greater(),
                           [](const Member& m) { return m.membership->began_seconds_ago(); });
  for (Member& newcomer : newcomers) {
    const int64_t number = ChooseRoom(newcomer, rooms);
    seat(std::move(newcomer), number == 0 ? ++last_training_ : number);
  }
  seats_ = std::move(seats);

  std::vector<Training> trainings;
  for (auto& [number, room] : rooms) {
    std::vector<Member> members = std::move(room).TakeMembers();
    if (members.empty()) continue;
    const auto has_met = [](const Member& member) { return HasMetAllPeers(*member.membership); };
    if (std::ranges::any_of(members, has_met)) met_.try_emplace(number, time);
    trainings.push_back({.id = absl::StrCat("training ", number),
                         .world_size = CommonWorldSize(members),
                         .members = std::move(members)});
  }
  MarkAmbiguous(trainings);
  return trainings;
}

}  // namespace hangdog::membership
