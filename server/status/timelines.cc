// The latest collectives of a group, side by side for its ranks.
#include <algorithm>
#include <cstdint>
#include <limits>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/diagnosis/analysis/divergence.h"
#include "server/status/parts.h"
#include "server/status/rank_ranges.h"
#include "server/wording/phrases.h"

namespace hangdog::status {
namespace {

constexpr size_t kMostTimelines = 4;
constexpr size_t kMostColumns = 8;
constexpr size_t kColumnsAfterDivergence = 2;
constexpr size_t kMostLanes = 10;

struct Subject {
  const std::vector<GroupSide>* sides = nullptr;
  int64_t divergence = 0;
  bool conflict = false;
  int64_t least_issued = std::numeric_limits<int64_t>::max();
  int64_t most_issued = 0;

  auto Worth() const { return std::tuple(conflict, divergence > 0, sides->size(), most_issued); }
};

// By GroupKey, the first collective in which some wait for others.
std::map<std::string, int64_t> FirstAbsences(const Holds& holds) {
  std::map<std::string, int64_t> absences;
  for (const auto& [member, settled] : holds.waits) {
    const v1::Wait& wait = *settled.wait;
    const v1::Group* group = diagnosis::GroupNamed(*member, wait.group());
    if (group == nullptr || !wait.has_call() || diagnosis::IsMessage(wait.call()) ||
        holds.all[settled.hold].awaited.empty()) {
      continue;
    }
    int64_t& first = absences.try_emplace(GroupKey(*group), wait.call().number()).first->second;
    first = std::min(first, wait.call().number());
  }
  return absences;
}

std::vector<int64_t> Columns(const Subject& subject) {
  std::set<int64_t> known;
  for (const GroupSide& side : *subject.sides) {
    for (const v1::Call& call : side.group->calls()) known.insert(call.number());
  }
  // Hosts report at different moments, so a rank that is only a little behind must not look absent.
  auto end = known.upper_bound(subject.divergence > 0 ? subject.divergence : subject.least_issued);
  const size_t after = subject.divergence > 0 || end == known.begin() ? kColumnsAfterDivergence : 0;
  for (size_t i = 0; i < after && end != known.end(); ++i) ++end;
  auto begin = end;
  for (size_t i = 0; i < kMostColumns && begin != known.begin(); ++i) --begin;
  return {begin, end};
}

const v1::Call* CallAt(const v1::Group& group, int64_t number) {
  const auto found = std::ranges::lower_bound(group.calls(), number, {}, &v1::Call::number);
  return found != group.calls().end() && found->number() == number ? &*found : nullptr;
}

const char* StateAt(const v1::Group& group, int64_t number, const v1::Call* call) {
  if (call == nullptr)
    return number > group.issued() && !group.issued_unsure() ? "absent" : "unknown";
  switch (call->state()) {
    case v1::CALL_STATE_DONE:
      return "done";
    case v1::CALL_STATE_PENDING:
      return "pending";
    case v1::CALL_STATE_FAILED:
      return "failed";
    default:
      return "issued";
  }
}

std::string Likeness(const v1::Group& group, const std::vector<int64_t>& numbers) {
  std::string key;
  for (const int64_t number : numbers) {
    const v1::Call* call = CallAt(group, number);
    absl::StrAppend(&key, StateAt(group, number, call), "\n");
    if (call == nullptr) continue;
    absl::StrAppend(&key, wording::CallText(*call), call->site().file(), call->site().line());
  }
  return key;
}

struct Lane {
  const v1::Group* group = nullptr;
  std::vector<int> ranks;
};

std::vector<Lane> Fold(const Subject& subject, const std::vector<int64_t>& numbers) {
  std::map<std::string, size_t> positions;
  std::vector<Lane> lanes;
  for (const GroupSide& side : *subject.sides) {
    const auto [entry, is_new] =
        positions.try_emplace(Likeness(*side.group, numbers), lanes.size());
    if (is_new) lanes.push_back({side.group});
    lanes[entry->second].ranks.push_back(side.member->rank);
  }
  if (lanes.size() <= kMostLanes) return lanes;
  // The odd ones and the common ones are kept.
  std::ranges::stable_sort(lanes, {}, [](const Lane& lane) { return lane.ranks.size(); });
  lanes.erase(lanes.begin() + (kMostLanes / 2), lanes.end() - (kMostLanes / 2));
  std::ranges::sort(lanes, {}, [](const Lane& lane) { return lane.ranks.front(); });
  return lanes;
}

v1::Timeline Describe(const Subject& subject) {
  const std::vector<int64_t> numbers = Columns(subject);
  v1::Timeline timeline;
  timeline.set_group(wording::GroupText(*subject.sides->front().group));
  timeline.mutable_numbers()->Add(numbers.begin(), numbers.end());
  timeline.set_divergence(subject.divergence);
  if (subject.divergence > 0)
    timeline.set_divergence_kind(subject.conflict ? "conflict" : "absence");
  int left_out = static_cast<int>(subject.sides->size());
  for (const auto& [group, ranks] : Fold(subject, numbers)) {
    v1::Timeline::Lane& lane = *timeline.add_lanes();
    lane.set_ranks(ToRanges(ranks));
    lane.set_count(static_cast<int>(ranks.size()));
    left_out -= lane.count();
    for (const int64_t number : numbers) {
      const v1::Call* call = CallAt(*group, number);
      v1::Timeline::Cell& cell = *lane.add_cells();
      cell.set_state(StateAt(*group, number, call));
      if (call == nullptr) continue;
      cell.set_call(wording::CallText(*call));
      *cell.mutable_place() = ToPlace(call->site());
    }
  }
  timeline.set_ranks_left_out(left_out);
  return timeline;
}

}  // namespace

void AddTimelines(const membership::Training& training, const Holds& holds, v1::Picture& picture) {
  std::map<std::string, int64_t> conflicts;
  if (!training.ambiguous) {
    for (const auto& divergences : diagnosis::FindDivergences(training)) {
      conflicts[GroupKey(divergences.front().group())] = divergences.front().number;
    }
  }
  std::map<std::string, int64_t> absences = FirstAbsences(holds);

  const std::vector<std::vector<GroupSide>> groups = SidesOfGroups(training);
  std::vector<Subject> subjects;
  for (const std::vector<GroupSide>& sides : groups) {
    const std::string key = GroupKey(*sides.front().group);
    Subject subject{.sides = &sides, .conflict = conflicts.contains(key)};
    subject.divergence = subject.conflict ? conflicts[key] : absences[key];
    for (const GroupSide& side : sides) {
      subject.least_issued = std::min(subject.least_issued, side.group->issued());
      subject.most_issued = std::max(subject.most_issued, side.group->issued());
    }
    if (subject.most_issued > 0) subjects.push_back(subject);
  }
  std::ranges::stable_sort(subjects, std::ranges::greater(), &Subject::Worth);
  for (size_t i = 0; i < std::min(subjects.size(), kMostTimelines); ++i) {
    *picture.add_timelines() = Describe(subjects[i]);
  }
  picture.set_timelines_left_out(static_cast<int>(subjects.size()) - picture.timelines_size());
}

}  // namespace hangdog::status
