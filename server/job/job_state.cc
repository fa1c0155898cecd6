#include "server/job/job_state.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "absl/strings/str_cat.h"
#include "server/job/launches.h"
#include "server/job/stores.h"

namespace hangdog::job {
namespace {

using Rooms = std::map<int64_t, std::vector<Member>>;

// An agent keeps its dead for as long.
constexpr double kKeepTheAbsentSeconds = 30;
constexpr double kKeepTheLostSeconds = 3600;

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

enum class Fit : uint8_t { kNone, kDuplicate, kFree };

Fit FitOf(const Member& newcomer, const std::vector<Member>& room) {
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
    if (IsAbandoned(member)) continue;
    if (member.process == newcomer.process) return Fit::kNone;
    if (member.rank == newcomer.rank) holder = &member;
    const v1::Phase phase = member.membership->phase();
    if (phase == v1::PHASE_JOINED || phase == v1::PHASE_LEFT) ++joined;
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

void JobState::Update(double seconds, const v1::WatchRequest* report) {
  if (seconds > 0) {
    for (auto& [agent, host] : hosts_) host.Age(seconds);
  }
  if (report != nullptr) {
    const auto [entry, is_new] = hosts_.try_emplace(AgentOf(*report));
    if (is_new || report->sequence() > entry->second.report.sequence()) {
      entry->second = {.report = *report};
      entry->second.report.clear_stacks();
    }
  }
  SortIntoTrainings();
}

std::vector<std::string> JobState::ForgetAbsentHosts() {
  std::set<std::string> absent;
  for (const auto& [agent, host] : hosts_) {
    if (host.silent_seconds > kKeepTheAbsentSeconds) absent.insert(agent);
  }
  if (absent.empty()) return {};
  const auto runs = [](const Member* member) { return member->heard && !member->gone(); };
  for (const Training& training : trainings_) {
    const bool goes_on = std::ranges::any_of(training.Everyone(), runs);
    for (const Member& member : training.members) {
      const bool may_return =
          member.lost() && !member.host->last() && member.silent_seconds < kKeepTheLostSeconds;
      if (goes_on || may_return) absent.erase(AgentOf(*member.host));
    }
  }
  for (const std::string& agent : absent) hosts_.erase(agent);
  if (!absent.empty()) SortIntoTrainings();
  return {absent.begin(), absent.end()};
}

void JobState::SortIntoTrainings() {
  const std::vector<Member> processes = ListProcesses();
  trainings_ = SeatMembers(processes);
  MarkAmbiguous(trainings_);
  MergeStrays(trainings_);
  for (Training& training : trainings_) AddLaunch(processes, training);
  std::ranges::move(TrainingsOfTheRest(processes, trainings_), std::back_inserter(trainings_));
}

std::vector<Member> JobState::ListProcesses() const {
  std::vector<Member> processes;
  for (const auto& [agent, host] : hosts_) {
    std::map<int64_t, size_t> by_id;
    std::map<int32_t, size_t> by_pid;
    // Parents come before their children.
    for (const v1::Process& process : host.report.processes()) {
      if (process.worker()) {
        const auto owner = by_id.find(process.owner_id());
        if (owner != by_id.end()) processes[owner->second].workers.push_back(&process);
        continue;
      }
      const auto launcher = by_pid.find(process.slot().launcher_pid());
      if (launcher != by_pid.end()) processes[launcher->second].children.push_back(&process);
      by_id[process.id()] = by_pid[process.pid()] = processes.size();
      processes.push_back({.host = &host.report,
                           .process = &process,
                           .silent_seconds = host.silent_seconds,
                           .heard = host.heard()});
    }
  }
  return processes;
}

std::vector<Training> JobState::SeatMembers(const std::vector<Member>& processes) {
  Rooms rooms;
  std::vector<Member> newcomers;
  std::map<Seat, int64_t> seats;
  for (Member member : processes) {
    for (const v1::Membership& membership : member.process->memberships()) {
      member.membership = &membership;
      member.rank = membership.rank();
      if (auto seat = seats_.extract({member.key(), membership.number()})) {
        rooms[seat.mapped()].push_back(member);
        seats.insert(std::move(seat));
      } else {
        newcomers.push_back(member);
      }
    }
  }
  std::ranges::stable_sort(newcomers, std::greater(),
                           [](const Member& m) { return m.membership->began_seconds_ago(); });
  for (const Member& newcomer : newcomers) {
    int64_t number = ChooseRoom(newcomer, rooms);
    if (number == 0) number = ++last_training_;
    rooms[number].push_back(newcomer);
    seats[{newcomer.key(), newcomer.membership->number()}] = number;
  }
  seats_ = std::move(seats);

  std::vector<Training> trainings;
  for (auto& [number, room] : rooms) {
    std::erase_if(room, IsAbandoned);
    if (room.empty()) continue;
    std::ranges::stable_sort(room, {}, &Member::rank);
    trainings.push_back({.id = absl::StrCat("training ", number),
                         .world_size = CommonWorldSize(room),
                         .members = std::move(room)});
  }
  return trainings;
}

}  // namespace hangdog::job
