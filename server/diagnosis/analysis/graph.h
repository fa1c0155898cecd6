// Walks over a directed graph, each in time linear in its size.
#ifndef HANGDOG_SERVER_DIAGNOSIS_ANALYSIS_GRAPH_H_
#define HANGDOG_SERVER_DIAGNOSIS_ANALYSIS_GRAPH_H_

#include <cstddef>
#include <vector>

namespace hangdog::diagnosis {

// For each node, those that it leads to.
using Graph = std::vector<std::vector<size_t>>;

Graph Reversed(const Graph& graph);

// Marks `start` and all that it leads to, going on from none that was marked before. Returns those
// that it has marked.
std::vector<size_t> MarkReachable(const Graph& graph, size_t start, std::vector<bool>& marked);

// Two nodes get the same number if each leads to the other. It is that of one of them.
std::vector<size_t> Components(const Graph& graph);

}  // namespace hangdog::diagnosis

#endif  // HANGDOG_SERVER_DIAGNOSIS_ANALYSIS_GRAPH_H_
