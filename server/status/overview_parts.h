// Each Add function adds one part to an overview, within a bound on its size.
#ifndef HANGDOG_SERVER_STATUS_OVERVIEW_PARTS_H_
#define HANGDOG_SERVER_STATUS_OVERVIEW_PARTS_H_

#include <cstdint>
#include <map>
#include <vector>

#include "server/status/rank_status.h"

namespace hangdog::status {

// A member, and its own record of a group.
struct GroupMember {
  const membership::Member* member = nullptr;
  const v1::Group* group = nullptr;
};
using GroupMembers = std::vector<GroupMember>;

// Adds the sets and the details. Returns the index of each status's set.
std::vector<int> AddRankSets(const std::vector<RankStatus>& statuses, v1::Overview& overview);

void AddWaitEdges(const RankStatuses& statuses, const std::vector<int>& set_of,
                  v1::Overview& overview);

void AddTimelines(const membership::Training& training, const std::vector<GroupMembers>& groups,
                  const RankStatuses& statuses, v1::Overview& overview);

// Adds the hosts and the GPUs.
void AddPlacements(const std::vector<RankStatus>& statuses, v1::Overview& overview);

void AddMemory(const std::vector<const v1::WatchRequest*>& hosts, v1::Overview& overview);

// Sorts `items` into sets that have the same key, in the order of their first items. It gives up as
// soon as it has more than `max_sets`.
template <typename T, typename KeyOf>
std::vector<std::vector<const T*>> GroupBy(const std::vector<T>& items, KeyOf key_of,
                                           size_t max_sets = SIZE_MAX) {
  std::map<std::invoke_result_t<KeyOf, const T&>, size_t> indexes;
  std::vector<std::vector<const T*>> sets;
  for (const T& item : items) {
    const auto [entry, is_new] = indexes.try_emplace(key_of(item), sets.size());
    if (is_new) sets.emplace_back();
    sets[entry->second].push_back(&item);
    if (sets.size() > max_sets) break;
  }
  return sets;
}

// Their ranks, as ToRanges writes them.
std::string RangesOf(const std::vector<const RankStatus*>& set);

}  // namespace hangdog::status

#endif  // HANGDOG_SERVER_STATUS_OVERVIEW_PARTS_H_
