// Folds like ranks together.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "common/text/format.h"
#include "proto/util/frame.h"
#include "server/status/overview_parts.h"
#include "server/status/rank_ranges.h"
#include "server/status/states.h"

namespace hangdog::status {
namespace {

constexpr size_t kMaxSets = 24;
constexpr size_t kMaxDetails = 256;
constexpr int kMaxDetailsOfLargeTraining = 32;
constexpr size_t kMaxOutlierSetSize = 4;

// What two ranks may differ in and still be alike. Each includes those before.
enum class Tolerance : uint8_t { kNone, kCallAtWork, kPlaceAtWork, kPeers, kAllButState };

std::string SetKey(const RankStatus& status, Tolerance tolerance) {
  const bool at_work = status.state == rank_state::kWorking;
  std::string key = absl::StrCat(status.state, status.culprit ? "!" : "");
  if (tolerance == Tolerance::kAllButState) return key;
  if (!at_work || tolerance < Tolerance::kPlaceAtWork) {
    absl::StrAppend(&key, "\n", status.place->file(), ":", status.place->line());
  }
  if (tolerance == Tolerance::kPeers) return key;
  absl::StrAppend(&key, "\n", status.detail);
  if (!at_work || tolerance < Tolerance::kCallAtWork) absl::StrAppend(&key, "\n", status.call);
  if (!at_work) absl::StrAppend(&key, "\n", status.group, "\n", status.call_number);
  return key;
}

using Set = std::vector<const RankStatus*>;

// As finely as there is room for.
std::vector<Set> FoldRanks(const std::vector<RankStatus>& statuses) {
  std::vector<Set> sets;
  for (const Tolerance tolerance :
       {Tolerance::kNone, Tolerance::kCallAtWork, Tolerance::kPlaceAtWork, Tolerance::kPeers,
        Tolerance::kAllButState}) {
    sets =
        GroupBy(statuses, [&](const RankStatus& one) { return SetKey(one, tolerance); }, kMaxSets);
    if (sets.size() <= kMaxSets) break;
  }
  return sets;
}

// Empty unless all agree.
std::string Common(const Set& set, std::string RankStatus::* field) {
  const std::string& first = set.front()->*field;
  const auto agrees = [&](const RankStatus* other) { return other->*field == first; };
  return std::ranges::all_of(set, agrees) ? first : "";
}

template <typename Number>
v1::Spread SpreadOf(const Set& set, Number RankStatus::* field) {
  const auto [least, most] = std::ranges::minmax(set, {}, field);
  v1::Spread spread;
  spread.set_least(Rounded(static_cast<double>(least->*field)));
  spread.set_most(Rounded(static_cast<double>(most->*field)));
  return spread;
}

v1::RankSet ToRankSet(const Set& set) {
  const RankStatus& first = *set.front();
  v1::RankSet result;
  result.set_ranks(RangesOf(set));
  result.set_count(static_cast<int>(set.size()));
  result.set_state(first.state);
  result.set_culprit(first.culprit);
  result.set_detail(Common(set, &RankStatus::detail));
  result.set_call(Common(set, &RankStatus::call));
  result.set_group(Common(set, &RankStatus::group));
  const auto is_there = [&](const RankStatus* other) {
    return other->place->line() == first.place->line() &&
           other->place->file() == first.place->file();
  };
  *result.mutable_place() =
      std::ranges::all_of(set, is_there) ? ToPlace(*first.place) : v1::Place();
  *result.mutable_call_number() = SpreadOf(set, &RankStatus::call_number);
  *result.mutable_seconds() = SpreadOf(set, &RankStatus::seconds);
  *result.mutable_cpu_cores() = SpreadOf(set, &RankStatus::cpu_cores);
  *result.mutable_memory_bytes() = SpreadOf(set, &RankStatus::memory_bytes);
  return result;
}

void AddDetail(const RankStatus& status, v1::Overview& overview) {
  v1::RankDetail& detail = *overview.add_details();
  detail.set_rank(status.rank);
  detail.set_pid(status.member->process->pid());
  detail.set_cpu_cores(Rounded(status.cpu_cores));
  detail.set_memory_bytes(status.memory_bytes);
  detail.set_seconds(Rounded(status.seconds));
}

}  // namespace

std::string RangesOf(const Set& set) {
  std::vector<int> ranks(set.size());
  std::ranges::transform(set, ranks.begin(), &RankStatus::rank);
  return ToRanges(std::move(ranks));
}

std::vector<int> AddRankSets(const std::vector<RankStatus>& statuses, v1::Overview& overview) {
  const std::vector<Set> sets = FoldRanks(statuses);
  std::vector<int> set_of(statuses.size());
  for (const Set& set : sets) {
    for (const RankStatus* status : set) set_of[status - statuses.data()] = overview.sets_size();
    *overview.add_sets() = ToRankSet(set);
  }
  for (size_t i = 0; i < statuses.size(); ++i) {
    const bool stands_out = (statuses[i].culprit || sets[set_of[i]].size() <= kMaxOutlierSetSize) &&
                            overview.details_size() < kMaxDetailsOfLargeTraining;
    if (statuses[i].member != nullptr && (statuses.size() <= kMaxDetails || stands_out)) {
      AddDetail(statuses[i], overview);
    }
  }
  return set_of;
}

}  // namespace hangdog::status
