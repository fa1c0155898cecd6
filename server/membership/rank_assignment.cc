#include "server/membership/rank_assignment.h"

#include <algorithm>
#include <span>
#include <string_view>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "common/base/timings.h"
#include "proto/util/store.h"
#include "server/membership/launches.h"

namespace hangdog::membership {
namespace {

// Whether two ranks mean to meet at one store. kPerhaps is enough to put ranks that fit together in
// one training, but not to call two of them duplicates.
enum class SameStore : uint8_t { kNo, kPerhaps, kYes };

// Its launch has all the ranks that it wants to meet.
bool IsWholeOnItsHost(const Member& member) {
  return member.process->slot().size() >= member.membership->world_size();
}

SameStore YesIf(bool same) { return same ? SameStore::kYes : SameStore::kNo; }

bool AreRelated(const Member& a, const Member& b) {
  return LaunchOf(a) == LaunchOf(b) || std::ranges::count(a.children, b.process) > 0 ||
         std::ranges::count(b.children, a.process) > 0;
}

SameStore CompareAcrossAgents(const Member& a, const Member& b) {
  const std::string& mine = a.membership->store();
  const std::string& theirs = b.membership->store();
  const bool one_machine = a.host->host() == b.host->host();
  if (mine.empty() || theirs.empty() || IsWholeOnItsHost(a) || IsWholeOnItsHost(b) ||
      (IsLoopbackStore(mine) && IsLoopbackStore(theirs) && !one_machine)) {
    return SameStore::kNo;
  }
  const int port = StorePort(mine);
  // A path may be on a shared disk, or on each host's own.
  if (mine == theirs) return port != 0 || one_machine ? SameStore::kYes : SameStore::kPerhaps;
  // The host of rank 0 may have another name for itself.
  const bool one_is_local = IsLoopbackStore(mine) || IsLoopbackStore(theirs);
  return port != 0 && port == StorePort(theirs) && one_is_local ? SameStore::kPerhaps
                                                                : SameStore::kNo;
}

SameStore CompareStores(const Member& a, const Member& b) {
  const std::string& mine = a.membership->store();
  const std::string& theirs = b.membership->store();
  if (a.membership->world_size() == 1 && b.membership->world_size() == 1) return SameStore::kNo;
  // Hosts may have different names for the coordinator.
  if (const std::string_view job = StoreJob(mine); !job.empty()) {
    return YesIf(job == StoreJob(theirs));
  }
  if (a.host != b.host) return CompareAcrossAgents(a, b);
  if (mine.empty() || theirs.empty()) return YesIf(mine == theirs && AreRelated(a, b));
  // One host has many names.
  const int port = StorePort(mine);
  return YesIf(mine == theirs || (port != 0 && port == StorePort(theirs)));
}

double GoneSeconds(const Member& member) {
  return std::max({member.membership->left_seconds_ago(), member.process->exit().seconds_ago(),
                   member.heard ? 0 : member.silent_seconds});
}

// Whether `member` had not gone yet when `newcomer` began to join.
bool WasThereFor(const Member& member, const Member& newcomer) {
  return GoneSeconds(member) <= newcomer.membership->began_seconds_ago();
}

// A failed attempt to join gives its place to the next.
bool IsAbandoned(const Member& member) {
  return member.membership->phase() == v1::PHASE_JOIN_FAILED && !member.current();
}

// Its host may be started again while the others still wait, and a new process take its rank.
bool DiedBeforeJoining(const Member& member) {
  return !HasJoined(member) && (!member.alive() || !member.heard);
}

bool IsSibling(const Member& member, const Member& newcomer) {
  return member.host == newcomer.host && member.process->has_slot() &&
         member.membership->number() == newcomer.membership->number() &&
         LaunchOf(member) == LaunchOf(newcomer);
}

bool Awaits(const Member& member, const Member& newcomer) {
  return CompareStores(member, newcomer) != SameStore::kNo &&
         (WasThereFor(member, newcomer) || IsSibling(member, newcomer));
}

// `members` are sorted by rank.
void DropTheReplaced(std::vector<Member>& members) {
  if (std::ranges::none_of(members, DiedBeforeJoining)) return;
  const std::vector<Member> all = members;
  std::erase_if(members, [&](const Member& member) {
    const auto came_later = [&](const Member& other) {
      return other.membership->began_seconds_ago() < member.membership->began_seconds_ago();
    };
    return DiedBeforeJoining(member) &&
           std::ranges::any_of(std::ranges::equal_range(all, member.rank, {}, &Member::rank),
                               came_later);
  });
}

std::span<const size_t> Lookup(const auto& index, const auto& key) {
  const auto found = index.find(key);
  return found == index.end() ? std::span<const size_t>() : found->second;
}

enum class Fit : uint8_t { kNone, kDuplicate, kFree };

// The ranks that have been assigned to one training so far, and whether another fits in with them.
class TrainingBuilder {
 public:
  // `met_seconds_ago` is since a member was first seen to have met all its peers.
  explicit TrainingBuilder(double met_seconds_ago = 0) : met_seconds_ago_(met_seconds_ago) {}

  void Add(Member member) { members_.push_back(std::move(member)); }
  // Takes no longer with many members than with few. There must be a member.
  Fit FitOf(const Member& newcomer);
  // By rank, less those whose places others have taken.
  std::vector<Member> TakeMembers() &&;

 private:
  // Indices into `members_`.
  using Indices = std::vector<size_t>;
  // What CompareStores reads of a rank on another machine.
  using StoreKind = std::tuple<std::string_view, bool, bool>;

  // Most trainings get no newcomer, so this waits for one.
  void UpdateIndex();

  double met_seconds_ago_;
  std::vector<Member> members_;

  size_t indexed_ = 0;
  bool spans_hosts_ = false;
  int joined_ = 0;
  absl::flat_hash_map<int, Indices> by_rank_;
  absl::flat_hash_map<std::string_view, Indices> by_machine_;
  // Of each kind, the one that was there last.
  absl::flat_hash_map<StoreKind, size_t> by_store_;
};

void TrainingBuilder::UpdateIndex() {
  for (; indexed_ < members_.size(); ++indexed_) {
    const Member& member = members_[indexed_];
    spans_hosts_ = spans_hosts_ || member.host != members_.front().host;
    if (HasJoined(member)) ++joined_;
    by_rank_[member.rank].push_back(indexed_);
    by_machine_[member.host->host()].push_back(indexed_);
    const StoreKind kind(member.membership->store(), IsWholeOnItsHost(member),
                         member.membership->world_size() == 1);
    size_t& last = by_store_.try_emplace(kind, indexed_).first->second;
    if (GoneSeconds(member) < GoneSeconds(members_[last])) last = indexed_;
  }
}

Fit TrainingBuilder::FitOf(const Member& newcomer) {
  UpdateIndex();
  const bool across_hosts = spans_hosts_ || members_.front().host != newcomer.host;
  // It belongs to a later run, though this one may lack a host that has left.
  const double began = newcomer.membership->began_seconds_ago() + kTimings.max_round_trip.seconds;
  if (across_hosts && began < met_seconds_ago_) return Fit::kNone;
  const auto counts = [&](const Member& member) {
    return !IsAbandoned(member) && !(across_hosts && DiedBeforeJoining(member));
  };
  bool awaited = false;
  bool has_sibling = false;
  for (const size_t index : Lookup(by_machine_, newcomer.host->host())) {
    const Member& member = members_[index];
    if (member.process == newcomer.process && counts(member)) return Fit::kNone;
    awaited = awaited || Awaits(member, newcomer);
    has_sibling = has_sibling || IsSibling(member, newcomer);
  }
  if (joined_ >= members_.front().membership->world_size() && !has_sibling) return Fit::kNone;
  const auto awaits = [&](const auto& kind) { return Awaits(members_[kind.second], newcomer); };
  if (!awaited && std::ranges::none_of(by_store_, awaits)) return Fit::kNone;

  const Member* holder = nullptr;
  for (const size_t index : Lookup(by_rank_, newcomer.rank)) {
    if (counts(members_[index])) holder = &members_[index];
  }
  if (holder == nullptr) return Fit::kFree;
  const bool clash =
      WasThereFor(*holder, newcomer) && !newcomer.membership->store().empty() &&
      (holder->host == newcomer.host || CompareStores(*holder, newcomer) == SameStore::kYes);
  return clash ? Fit::kDuplicate : Fit::kNone;
}

std::vector<Member> TrainingBuilder::TakeMembers() && {
  std::erase_if(members_, IsAbandoned);
  if (!std::ranges::is_sorted(members_, {}, &Member::rank)) {
    std::ranges::stable_sort(members_, {}, &Member::rank);
  }
  if (SpanHosts(members_)) DropTheReplaced(members_);
  return std::move(members_);
}

// The number of the training that it fits; 0 if there is none.
int64_t ChooseTraining(const Member& newcomer, std::map<int64_t, TrainingBuilder>& builders) {
  int64_t chosen = 0;
  for (auto& [number, builder] : builders) {
    const Fit fit = builder.FitOf(newcomer);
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

std::vector<Training> RankAssignment::Assign(const std::vector<Member>& processes, double time) {
  std::map<int64_t, TrainingBuilder> builders;
  Assignments assignments;
  const auto key_of = [](const Member& member) {
    return MembershipKey(member.process->id(), member.membership->number());
  };
  const auto assign = [&](Member member, int64_t number) {
    assignments[AgentOf(*member.host)][key_of(member)] = number;
    const auto met = met_.find(number);
    builders.try_emplace(number, met == met_.end() ? 0 : time - met->second)
        .first->second.Add(std::move(member));
  };
  std::vector<Member> newcomers;
  for (const Member& process : processes) {
    for (const v1::Membership& membership : process.process->memberships()) {
      Member member = process;
      member.membership = &membership;
      member.rank = membership.rank();
      if (const auto old = assignments_[AgentOf(*member.host)].extract(key_of(member))) {
        assign(std::move(member), old.mapped());
      } else {
        newcomers.push_back(std::move(member));
      }
    }
  }
  std::erase_if(met_, [&](const auto& met) { return !builders.contains(met.first); });
  std::ranges::stable_sort(newcomers, std::greater(),
                           [](const Member& m) { return m.membership->began_seconds_ago(); });
  for (Member& newcomer : newcomers) {
    const int64_t number = ChooseTraining(newcomer, builders);
    assign(std::move(newcomer), number == 0 ? ++last_training_ : number);
  }
  assignments_ = std::move(assignments);

  std::vector<Training> trainings;
  for (auto& [number, builder] : builders) {
    std::vector<Member> members = std::move(builder).TakeMembers();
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
