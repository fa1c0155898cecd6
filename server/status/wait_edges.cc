// The wait-for graph between sets of ranks. Cycles are looked for among the ranks themselves, since
// folding can make one where there is none.
#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/diagnosis/analysis/graph.h"
#include "server/status/parts.h"
#include "server/wording/phrases.h"

namespace hangdog::status {
namespace {

constexpr size_t kMostEdges = 64;

using diagnosis::Graph;

std::string CallLabel(const v1::Wait& wait) {
  const std::string name = wording::WaitText(wait);
  const bool numbered = wait.kind() == v1::WAIT_KIND_CALL && !diagnosis::IsMessage(wait.call());
  return numbered ? absl::StrCat(name, " #", wait.call().number()) : name;
}

// For each hold, the positions in `standings` of the ranks that it awaits.
Graph AwaitedStandings(const std::vector<Standing>& standings, const Holds& holds) {
  Graph awaited(holds.all.size());
  for (size_t hold = 0; hold < holds.all.size(); ++hold) {
    for (const int rank : holds.all[hold].awaited) {
      const auto found = std::ranges::lower_bound(standings, rank, {}, &Standing::rank);
      if (found != standings.end() && found->rank == rank) {
        awaited[hold].push_back(found - standings.begin());
      }
    }
  }
  return awaited;
}

}  // namespace

void AddWaitEdges(const std::vector<Standing>& standings, const std::vector<int>& set_of,
                  const Holds& holds, v1::Picture& picture) {
  // The nodes are the standings and then the holds.
  const Graph awaited = AwaitedStandings(standings, holds);
  Graph graph(standings.size());
  graph.insert(graph.end(), awaited.begin(), awaited.end());
  for (size_t i = 0; i < standings.size(); ++i) {
    const auto& wait = standings[i].wait;
    if (wait && !holds.all[wait->hold].needs_only_some) graph[i] = {standings.size() + wait->hold};
  }
  const std::vector<size_t> components = diagnosis::Components(graph);

  // For each hold, the sets that it awaits, and whether it is in a cycle with one of their ranks.
  std::vector<std::map<int, bool>> awaited_sets(awaited.size());
  for (size_t hold = 0; hold < awaited.size(); ++hold) {
    for (const size_t other : awaited[hold]) {
      awaited_sets[hold][set_of[other]] |= components[other] == components[standings.size() + hold];
    }
  }

  std::map<std::pair<int, int>, v1::WaitEdge> edges;
  for (size_t i = 0; i < standings.size(); ++i) {
    const auto& wait = standings[i].wait;
    if (!wait) continue;
    const bool goes_round = components[i] == components[standings.size() + wait->hold];
    for (const auto& [set, comes_back] : awaited_sets[wait->hold]) {
      const auto [entry, is_new] = edges.try_emplace({set_of[i], set});
      v1::WaitEdge& edge = entry->second;
      if (is_new) edge.set_call(CallLabel(*wait->wait));
      edge.set_waiter(set_of[i]);
      edge.set_awaited(set);
      edge.set_seconds(std::max(edge.seconds(), Rounded(standings[i].seconds)));
      edge.set_in_cycle(edge.in_cycle() || (goes_round && comes_back));
    }
  }
  for (const bool in_cycle : {true, false}) {
    for (const auto& [sets, edge] : edges) {
      if (edge.in_cycle() == in_cycle && std::cmp_less(picture.waits_size(), kMostEdges)) {
        *picture.add_waits() = edge;
      }
    }
  }
  picture.set_waits_left_out(static_cast<int>(edges.size()) - picture.waits_size());
}

}  // namespace hangdog::status
