// Folds like ranks together.
#include <algorithm>
#include <cstdint>
#include <map>
#include <string>

#include "absl/strings/str_cat.h"
#include "server/status/parts.h"
#include "server/status/rank_ranges.h"
#include "server/status/states.h"

namespace hangdog::status {
namespace {

constexpr size_t kMostSets = 24;
constexpr size_t kMostDetails = 256;
constexpr int kMostDetailsOfLargeTraining = 32;
constexpr size_t kLargestSetThatStandsOut = 4;

// What two ranks may differ in and still be alike. Each includes those before.
enum class Leeway : uint8_t { kNone, kCallAtWork, kPlaceAtWork, kPeers, kAllButState };

std::string Likeness(const Standing& standing, Leeway leeway) {
  const bool at_work = standing.state == rank_state::kWorking;
  std::string key = absl::StrCat(standing.state, standing.culprit ? "!" : "");
  if (leeway == Leeway::kAllButState) return key;
  if (!at_work || leeway < Leeway::kPlaceAtWork) {
    absl::StrAppend(&key, "\n", standing.place->file(), ":", standing.place->line());
  }
  if (leeway == Leeway::kPeers) return key;
  absl::StrAppend(&key, "\n", standing.detail);
  if (!at_work || leeway < Leeway::kCallAtWork) absl::StrAppend(&key, "\n", standing.call);
  if (!at_work) absl::StrAppend(&key, "\n", standing.group, "\n", standing.call_number);
  return key;
}

using Set = std::vector<const Standing*>;

// As finely as there is room for.
std::vector<Set> Fold(const std::vector<Standing>& standings) {
  std::vector<Set> sets;
  for (const Leeway leeway : {Leeway::kNone, Leeway::kCallAtWork, Leeway::kPlaceAtWork,
                              Leeway::kPeers, Leeway::kAllButState}) {
    sets.clear();
    std::map<std::string, size_t> positions;
    for (const Standing& standing : standings) {
      const auto [entry, is_new] = positions.try_emplace(Likeness(standing, leeway), sets.size());
      if (is_new) sets.emplace_back();
      if (sets.size() > kMostSets) break;
      sets[entry->second].push_back(&standing);
    }
    if (sets.size() <= kMostSets) break;
  }
  return sets;
}

// Empty unless all agree.
std::string Common(const Set& set, std::string Standing::* field) {
  const std::string& first = set.front()->*field;
  const auto agrees = [&](const Standing* other) { return other->*field == first; };
  return std::ranges::all_of(set, agrees) ? first : "";
}

template <typename Number>
v1::Spread SpreadOf(const Set& set, Number Standing::* field) {
  const auto [least, most] = std::ranges::minmax(set, {}, field);
  v1::Spread spread;
  spread.set_least(Rounded(static_cast<double>(least->*field)));
  spread.set_most(Rounded(static_cast<double>(most->*field)));
  return spread;
}

v1::RankSet Describe(const Set& set) {
  const Standing& first = *set.front();
  std::vector<int> ranks;
  for (const Standing* standing : set) ranks.push_back(standing->rank);
  v1::RankSet result;
  result.set_ranks(ToRanges(ranks));
  result.set_count(static_cast<int>(set.size()));
  result.set_state(first.state);
  result.set_culprit(first.culprit);
  result.set_detail(Common(set, &Standing::detail));
  result.set_call(Common(set, &Standing::call));
  result.set_group(Common(set, &Standing::group));
  const auto is_there = [&](const Standing* other) {
    return other->place->line() == first.place->line() &&
           other->place->file() == first.place->file();
  };
  *result.mutable_place() =
      std::ranges::all_of(set, is_there) ? ToPlace(*first.place) : v1::Place();
  *result.mutable_call_number() = SpreadOf(set, &Standing::call_number);
  *result.mutable_seconds() = SpreadOf(set, &Standing::seconds);
  *result.mutable_cpu_cores() = SpreadOf(set, &Standing::cpu_cores);
  *result.mutable_memory_bytes() = SpreadOf(set, &Standing::memory_bytes);
  return result;
}

void AddDetail(const Standing& standing, v1::Picture& picture) {
  v1::RankDetail& detail = *picture.add_details();
  detail.set_rank(standing.rank);
  detail.set_pid(standing.member->process->pid());
  detail.set_cpu_cores(Rounded(standing.cpu_cores));
  detail.set_memory_bytes(standing.memory_bytes);
  detail.set_seconds(Rounded(standing.seconds));
}

}  // namespace

std::vector<int> AddRankSets(const std::vector<Standing>& standings, v1::Picture& picture) {
  const std::vector<Set> sets = Fold(standings);
  std::vector<int> set_of(standings.size());
  for (const Set& set : sets) {
    for (const Standing* standing : set) set_of[standing - standings.data()] = picture.sets_size();
    *picture.add_sets() = Describe(set);
  }
  for (size_t i = 0; i < standings.size(); ++i) {
    const bool stands_out =
        (standings[i].culprit || sets[set_of[i]].size() <= kLargestSetThatStandsOut) &&
        picture.details_size() < kMostDetailsOfLargeTraining;
    if (standings[i].member != nullptr && (standings.size() <= kMostDetails || stands_out)) {
      AddDetail(standings[i], picture);
    }
  }
  return set_of;
}

}  // namespace hangdog::status
