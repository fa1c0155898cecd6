#include "server/membership/room.h"

#include <algorithm>

#include "server/membership/launches.h"
#include "server/membership/stores.h"

namespace hangdog::membership {
namespace {

// A report may have been this long on its way.
constexpr double kDelaySeconds = 2;

double GoneSeconds(const Member& member) {
  return std::max({member.membership->left_seconds_ago(), member.process->exit().seconds_ago(),
                   member.heard ? 0 : member.silent_seconds});
}

// A failed attempt to join gives its place to the next.
bool IsAbandoned(const Member& member) {
  return member.membership->phase() == v1::PHASE_JOIN_FAILED && !member.current();
}

// Its host may be started again while the others still wait, and a new process take its rank.
bool IsStranded(const Member& member) {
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

template <typename Map, typename Key>
const Map::mapped_type& OrEmpty(const Map& map, const Key& key) {
  static const auto* const kEmpty = new Map::mapped_type;
  const auto found = map.find(key);
  return found == map.end() ? *kEmpty : found->second;
}

}  // namespace

bool WasThereFor(const Member& member, const Member& newcomer) {
  return GoneSeconds(member) <= newcomer.membership->began_seconds_ago();
}

void Room::CatchUpOnIndex() {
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

Fit Room::FitOf(const Member& newcomer) {
  CatchUpOnIndex();
  const bool across_hosts = spans_hosts_ || members_.front().host != newcomer.host;
  // It belongs to a later run, though this one may lack a host that has left.
  if (across_hosts && newcomer.membership->began_seconds_ago() + kDelaySeconds < met_seconds_ago_) {
    return Fit::kNone;
  }
  const auto counts = [&](const Member& member) {
    return !IsAbandoned(member) && !(across_hosts && IsStranded(member));
  };
  bool awaited = false;
  bool has_sibling = false;
  for (const size_t place : OrEmpty(by_machine_, newcomer.host->host())) {
    const Member& member = members_[place];
    if (member.process == newcomer.process && counts(member)) return Fit::kNone;
    awaited = awaited || Awaits(member, newcomer);
    has_sibling = has_sibling || IsSibling(member, newcomer);
  }
  if (joined_ >= members_.front().membership->world_size() && !has_sibling) return Fit::kNone;
  const auto awaits = [&](const auto& kind) { return Awaits(members_[kind.second], newcomer); };
  if (!awaited && std::ranges::none_of(by_store_, awaits)) return Fit::kNone;

  const Member* holder = nullptr;
  for (const size_t place : OrEmpty(by_rank_, newcomer.rank)) {
    if (counts(members_[place])) holder = &members_[place];
  }
  if (holder == nullptr) return Fit::kFree;
  const bool clash =
      WasThereFor(*holder, newcomer) && !newcomer.membership->store().empty() &&
      (holder->host == newcomer.host || CompareStores(*holder, newcomer) == SameStore::kYes);
  return clash ? Fit::kDuplicate : Fit::kNone;
}

std::vector<Member> Room::TakeMembers() && {
  std::erase_if(members_, IsAbandoned);
  if (!std::ranges::is_sorted(members_, {}, &Member::rank)) {
    std::ranges::stable_sort(members_, {}, &Member::rank);
  }
  if (SpanHosts(members_)) DropTheReplaced(members_);
  return std::move(members_);
}

}  // namespace hangdog::membership
