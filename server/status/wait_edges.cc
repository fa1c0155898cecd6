// The wait-for graph between sets of ranks. Cycles are looked for among the ranks themselves, since
// folding can make one where there is none.
#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/text/format.h"
#include "server/diagnosis/analysis/graph.h"
#include "server/status/overview_parts.h"
#include "server/wording/phrases.h"

namespace hangdog::status {
namespace {

constexpr size_t kMaxEdges = 64;

using diagnosis::Graph;

std::string CallLabel(const v1::Wait& wait) {
  const std::string name = wording::WaitText(wait);
  const bool numbered = wait.kind() == v1::WAIT_KIND_CALL && !diagnosis::IsMessage(wait.call());
  return numbered ? absl::StrCat(name, " #", wait.call().number()) : name;
}

// The nodes are the ranks' statuses, and after them the lists of awaited ranks.
Graph WaitForGraph(const RankStatuses& statuses) {
  const std::vector<RankStatus>& ranks = statuses.ranks;
  Graph graph(ranks.size());
  for (size_t i = 0; i < ranks.size(); ++i) {
    if (ranks[i].wait == nullptr || statuses.awaited[ranks[i].awaited].needs_only_some) continue;
    graph[i] = {ranks.size() + ranks[i].awaited};
  }
  for (const AwaitedRanks& awaited : statuses.awaited) {
    std::vector<size_t>& targets = graph.emplace_back();
    for (const int rank : awaited.ranks) {
      const auto found = std::ranges::lower_bound(ranks, rank, {}, &RankStatus::rank);
      if (found != ranks.end() && found->rank == rank) targets.push_back(found - ranks.begin());
    }
  }
  return graph;
}

}  // namespace

void AddWaitEdges(const RankStatuses& statuses, const std::vector<int>& set_of,
                  v1::Overview& overview) {
  const std::vector<RankStatus>& ranks = statuses.ranks;
  const Graph graph = WaitForGraph(statuses);
  const std::vector<size_t> components = diagnosis::Components(graph);

  // For each list of awaited ranks, their sets, and whether it is in a cycle with a rank of each.
  std::vector<std::map<int, bool>> awaited_sets;
  for (size_t node = ranks.size(); node < graph.size(); ++node) {
    std::map<int, bool>& sets = awaited_sets.emplace_back();
    for (const size_t other : graph[node]) {
      sets[set_of[other]] |= components[other] == components[node];
    }
  }

  std::map<std::pair<int, int>, v1::WaitEdge> edges;
  for (size_t i = 0; i < ranks.size(); ++i) {
    const RankStatus& status = ranks[i];
    if (status.wait == nullptr) continue;
    const bool waiter_in_cycle = components[i] == components[ranks.size() + status.awaited];
    for (const auto& [set, awaited_in_cycle] : awaited_sets[status.awaited]) {
      const auto [entry, is_new] = edges.try_emplace({set_of[i], set});
      v1::WaitEdge& edge = entry->second;
      if (is_new) edge.set_call(CallLabel(*status.wait));
      edge.set_waiter(set_of[i]);
      edge.set_awaited(set);
      edge.set_seconds(std::max(edge.seconds(), Rounded(status.seconds)));
      edge.set_in_cycle(edge.in_cycle() || (waiter_in_cycle && awaited_in_cycle));
    }
  }
  for (const bool in_cycle : {true, false}) {
    for (const auto& [sets, edge] : edges) {
      if (edge.in_cycle() == in_cycle && std::cmp_less(overview.waits_size(), kMaxEdges)) {
        *overview.add_waits() = edge;
      }
    }
  }
  overview.set_waits_left_out(static_cast<int>(edges.size()) - overview.waits_size());
}

}  // namespace hangdog::status
