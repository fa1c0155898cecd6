#include "server/coordinator/mismatch_search.h"

#include <algorithm>
#include <map>
#include <string_view>
#include <utility>

#include "common/base/timings.h"
#include "proto/util/call.h"

namespace hangdog::coordinator {
namespace {

using diagnosis::Caller;
using diagnosis::DivergentRange;
using diagnosis::GroupCalls;

// Ranks with the same hash have the same history, so one of each kind is asked, up to this many.
constexpr size_t kMaxHistories = 8;
// A reply is due in the second report from now, unless a response is lost.
constexpr int64_t kMaxReportsBeforeReply = 4;

struct HistoryBlock {
  int rank;
  int64_t first;
  std::string_view indexes;
  std::vector<CallSignature> distinct;

  // Unknown if the index is not valid, or if the call was inferred, which proves no mismatch.
  CallSignature At(size_t offset) const {
    const auto index = static_cast<uint8_t>(indexes[offset]);
    return index < distinct.size() && distinct[index].inferred == 0 ? distinct[index]
                                                                    : CallSignature();
  }
};

// Of two ranks, at one call.
std::optional<DivergentRange> FirstConflict(
    const absl::flat_hash_map<int, v1::CallHistory>& histories) {
  std::vector<HistoryBlock> blocks;
  for (const auto& [rank, history] : histories) {
    int64_t covered = 0;
    for (const v1::CallHistory::Block& block : history.blocks()) {
      // Blocks of one rank that overlap would conflict with each other, and take quadratic time.
      const int64_t span = std::ssize(block.indexes()) - 1;
      if (span < 0 || block.first() <= covered || span > history.last() - block.first()) continue;
      covered = block.first() + span;
      blocks.push_back({rank, block.first(), block.indexes()});
      std::ranges::transform(block.distinct(), std::back_inserter(blocks.back().distinct),
                             SignatureOf);
    }
  }
  std::ranges::sort(blocks, {}, &HistoryBlock::first);
  std::optional<DivergentRange> found;
  for (auto a = blocks.begin(); a != blocks.end(); ++a) {
    for (auto b = a + 1; b != blocks.end() && b->first - a->first < std::ssize(a->indexes); ++b) {
      const int64_t shift = b->first - a->first;
      const int64_t overlap = std::min(std::ssize(a->indexes) - shift, std::ssize(b->indexes));
      for (int64_t i = 0; i < overlap && (!found || b->first + i < found->first); ++i) {
        if (!Conflict(a->At(shift + i), b->At(i))) continue;
        found = {.first = b->first + i, .last = b->first + i, .sides = {{a->rank}, {b->rank}}};
      }
    }
  }
  return found;
}

// For one that has its calls and its sides.
DivergentRange InGroup(const GroupCalls& group, DivergentRange range) {
  range.group = *group.callers.front().group;
  std::ranges::sort(range.sides, {},
                    [](const auto& side) { return std::pair(side.size(), side.front()); });
  range.unknown = group.size;
  for (const std::vector<int>& side : range.sides) range.unknown -= static_cast<int>(side.size());
  return range;
}

}  // namespace

void MismatchSearch::Update(std::span<const GroupCalls> groups, OrderQueue& orders) {
  pending_ = false;
  auto earlier = std::exchange(groups_, {});
  for (const GroupCalls& group : groups) {
    const Caller& first = group.callers.front();
    const auto is_comparable = [&](const Caller& caller) {
      return caller.group->generation() == first.group->generation();
    };
    if (range_ || !std::ranges::all_of(group.callers, is_comparable)) continue;
    const std::tuple key(first.group->name(), first.group->generation(), first.member->rank,
                         group.callers.size());
    GroupSearch& search = groups_[key] = std::move(earlier[key]);
    range_ = search.Update(group, orders);
    pending_ = pending_ || search.IsPending(group);
  }
}

std::optional<DivergentRange> GroupSearch::Update(const GroupCalls& group, OrderQueue& orders) {
  if (!awaited_.empty()) CollectReplies(group);
  if (awaited_.empty() && !histories_.empty()) CompareHistories(group, orders);
  if (!awaited_.empty()) return std::nullopt;
  if (!group.divergences.empty()) {
    // Ranks that have moved past the call no longer list it, and they may decide who is to blame.
    const diagnosis::Divergence& first = group.divergences.front();
    if (first.completed() && first.number != pinned_) Pin(group, first.number, orders);
    return std::nullopt;
  }
  if (proof_) return proof_;
  CompareHashes(group, orders);
  return std::nullopt;
}

bool GroupSearch::IsPending(const GroupCalls& group) const {
  if (!group.divergences.empty()) return false;
  if (proof_) return true;
  // The other hosts may have yet to report the last calls of a rank that has just exited.
  return std::ranges::any_of(group.callers, [&](const Caller& caller) {
    return (!awaited_.empty() || caller.group->hashed() > compared_) && !caller.member->alive() &&
           caller.member->process->exit().seconds_ago() < kTimings.max_round_trip.seconds;
  });
}

void GroupSearch::CompareHashes(const GroupCalls& group, OrderQueue& orders) {
  const auto hashed = [](const Caller& caller) { return caller.group->hashed(); };
  const auto [low, high] = std::ranges::minmax(group.callers, {}, hashed);
  const int64_t last = CommonCheckpoint(hashed(low), hashed(high));
  if (last <= compared_) return;
  const int64_t first = std::exchange(compared_, last) + 1;
  const auto hash_of = [&](const Caller& caller) {
    const auto base = base_.find(caller.member->rank);
    return HashAt(*caller.group, last) - (base == base_.end() ? 0 : base->second);
  };
  const auto differ = [&](const Caller& a, const Caller& b) { return hash_of(a) != hash_of(b); };
  if (std::ranges::adjacent_find(group.callers, differ) == group.callers.end()) return;

  // By the fields that are known, and then by hash.
  std::map<uint32_t, std::map<uint64_t, std::vector<int>>> kinds;
  for (const Caller& caller : group.callers) {
    const uint64_t hash = hash_of(caller);
    kinds[KnownFields(hash)][hash].push_back(caller.member->rank);
    base_[caller.member->rank] = HashAt(*caller.group, last);
  }
  const auto proven =
      std::ranges::find_if(kinds, [](const auto& kind) { return kind.second.size() > 1; });
  if (proven != kinds.end()) {
    DivergentRange range = {.first = first, .last = last};
    for (const auto& [hash, ranks] : proven->second) range.sides.push_back(ranks);
    proof_ = InGroup(group, std::move(range));
    kinds = {*proven};
  }
  for (const auto& [known, by_hash] : kinds) {
    for (const auto& [hash, ranks] : by_hash) {
      if (histories_.size() < kMaxHistories) histories_[ranks.front()].set_truncated(true);
    }
  }
  v1::HistoryRequest request;
  request.set_first(first);
  request.set_last(last);
  for (const Caller& caller : group.callers) {
    if (histories_.contains(caller.member->rank)) Ask(caller, request, orders);
  }
}

void GroupSearch::CollectReplies(const GroupCalls& group) {
  const auto awaited = std::exchange(awaited_, {});
  for (const auto& [member, calls, unused] : group.callers) {
    const auto deadline = awaited.find(member->rank);
    if (deadline == awaited.end()) continue;
    const bool replied = histories_.empty()
                             ? std::ranges::count(calls->calls(), pinned_, &v1::Call::number) > 0
                             : calls->history().last() == compared_;
    if (replied && !histories_.empty()) histories_[member->rank] = calls->history();
    const bool may_reply =
        member->heard && !member->host->last() && member->host->sequence() < deadline->second;
    if (!replied && may_reply) awaited_.insert(*deadline);
  }
}

void GroupSearch::CompareHistories(const GroupCalls& group, OrderQueue& orders) {
  const auto histories = std::exchange(histories_, {});
  std::optional<DivergentRange> conflict = FirstConflict(histories);
  if (!conflict) {
    // The calls themselves overrule a collision of their hashes.
    const auto truncated = [](const auto& entry) { return entry.second.truncated(); };
    if (std::ranges::none_of(histories, truncated)) proof_.reset();
    return;
  }
  // A proof by hash knows the side of every rank, though for the whole of its range.
  if (!proof_ || proof_->sides.size() > 2) proof_ = InGroup(group, *conflict);
  proof_->first = proof_->last = conflict->first;
  Pin(group, conflict->first, orders);
}

void GroupSearch::Pin(const GroupCalls& group, int64_t number, OrderQueue& orders) {
  v1::HistoryRequest request;
  request.set_pin(pinned_ = number);
  for (const Caller& caller : group.callers) Ask(caller, request, orders);
}

void GroupSearch::Ask(const Caller& caller, v1::HistoryRequest request, OrderQueue& orders) {
  const membership::Member& member = *caller.member;
  request.set_process_id(member.process->id());
  request.set_membership(member.membership->number());
  request.set_group(caller.group->name());
  if (member.heard && !member.host->last())
    orders.RequestHistory(member.key().host, std::move(request));
  awaited_[member.rank] = member.host->sequence() + kMaxReportsBeforeReply;
}

}  // namespace hangdog::coordinator
