#include "server/diagnosis/analysis/chains.h"

#include <algorithm>

namespace hangdog::diagnosis {

Chains::Chains(const Snapshot& snapshot, double min_seconds) {
  Waiters first_of_node;
  for (const Waiter& waiter : snapshot.waits.waiters()) {
    if (waiter.seconds() < min_seconds) continue;
    waiters_.push_back(&waiter);
    if (nodes_.try_emplace(waiter.dependency, nodes_.size()).second)
      first_of_node.push_back(&waiter);
  }
  graph_.resize(nodes_.size());
  roots_.resize(nodes_.size());
  for (const Waiter* waiter : first_of_node) Link(*waiter, snapshot);
}

void Chains::Link(const Waiter& waiter, const Snapshot& snapshot) {
  const size_t node = nodes_.at(waiter.dependency);
  // A rank can freeze after it has entered the call.
  for (const int rank : waiter.dependency->participants()) {
    const Member* peer = snapshot.training.Find(rank);
    if (peer != nullptr && peer->frozen()) roots_[node][peer];
  }
  for (const int rank : waiter.dependency->needs()) {
    const Member& peer = *snapshot.training.Find(rank);
    if (peer.gone()) continue;
    const std::vector<int32_t> threads = ThreadsFor(waiter, peer);
    bool waits = false;
    for (const Waiter& next : snapshot.waits.WaitersOf(rank)) {
      // A rank that passes through short waits is at work.
      if (!(next.seconds() >= kTimings.settled_wait.seconds) || next.dependency->alone()) continue;
      if (next.on_stream || threads.empty() ||
          std::ranges::count(threads, next.wait->thread()) > 0) {
        waits = true;
        graph_[node].push_back(nodes_.at(next.dependency));
      }
    }
    if (!waits) roots_[node][&peer] = threads;
  }
}

Roots Chains::RootsOf(const Waiters& starts,
                      absl::FunctionRef<bool(const Waiter&, const Member&)> is_blamed) const {
  Roots blamed;
  std::vector<bool> started(graph_.size());
  std::vector<bool> reached(graph_.size());
  for (const Waiter* start : starts) {
    const size_t first = nodes_.at(start->dependency);
    if (started[first]) continue;
    started[first] = true;
    std::vector<size_t> nodes = MarkReachable(graph_, first, reached);
    if (nodes.empty()) nodes = {first};
    for (const size_t node : nodes) {
      for (const auto& [root, threads] : roots_[node]) {
        if (is_blamed(*start, *root) && blamed[root].empty()) blamed[root] = threads;
      }
    }
  }
  return blamed;
}

Waiters Chains::WaitersFor(const Roots& roots) const {
  const Graph reversed = Reversed(graph_);
  const auto is_wanted = [&](const auto& root) { return roots.contains(root.first); };
  std::vector<bool> leads_there(graph_.size());
  for (size_t node = 0; node < graph_.size(); ++node) {
    if (std::ranges::any_of(roots_[node], is_wanted)) MarkReachable(reversed, node, leads_there);
  }
  Waiters waiters = waiters_;
  std::erase_if(waiters, [&](const Waiter* w) { return !leads_there[nodes_.at(w->dependency)]; });
  return waiters;
}

}  // namespace hangdog::diagnosis
