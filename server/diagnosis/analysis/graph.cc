#include "server/diagnosis/analysis/graph.h"

#include <ranges>

namespace hangdog::diagnosis {
namespace {

// Each node comes after all that it leads to, cycles apart.
std::vector<size_t> FinishingOrder(const Graph& graph) {
  std::vector<size_t> order;
  std::vector<bool> seen(graph.size());
  std::vector<size_t> followed(graph.size());
  for (size_t root = 0; root < graph.size(); ++root) {
    if (seen[root]) continue;
    seen[root] = true;
    for (std::vector<size_t> path = {root}; !path.empty();) {
      const size_t node = path.back();
      if (followed[node] == graph[node].size()) {
        order.push_back(node);
        path.pop_back();
      } else if (const size_t next = graph[node][followed[node]++]; !seen[next]) {
        seen[next] = true;
        path.push_back(next);
      }
    }
  }
  return order;
}

}  // namespace

Graph Reversed(const Graph& graph) {
  Graph reversed(graph.size());
  for (size_t node = 0; node < graph.size(); ++node) {
    for (const size_t next : graph[node]) reversed[next].push_back(node);
  }
  return reversed;
}

std::vector<size_t> MarkReachable(const Graph& graph, size_t start, std::vector<bool>& marked) {
  std::vector<size_t> reached;
  const auto reach = [&](size_t node) {
    if (!marked[node]) reached.push_back(node);
    marked[node] = true;
  };
  reach(start);
  for (size_t done = 0; done != reached.size();) {
    for (const size_t next : graph[reached[done++]]) reach(next);
  }
  return reached;
}

// Kosaraju's algorithm.
std::vector<size_t> Components(const Graph& graph) {
  const Graph reversed = Reversed(graph);
  const std::vector<size_t> order = FinishingOrder(graph);
  std::vector<size_t> components(graph.size());
  std::vector<bool> marked(graph.size());
  for (const size_t root : std::views::reverse(order)) {
    for (const size_t node : MarkReachable(reversed, root, marked)) components[node] = root;
  }
  return components;
}

}  // namespace hangdog::diagnosis
