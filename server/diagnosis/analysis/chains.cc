#include "server/diagnosis/analysis/chains.h"

#include <algorithm>

namespace hangdog::diagnosis {

using membership::Member;

Chains::Chains(const Look& look, double least_seconds) {
  std::vector<const Waiter*> first_of_hold;
  for (const Waiter& waiter : look.waits.waiters()) {
    if (waiter.seconds() < least_seconds) continue;
    waiters_.push_back(&waiter);
    if (nodes_.try_emplace(waiter.hold, nodes_.size()).second) first_of_hold.push_back(&waiter);
  }
  graph_.resize(nodes_.size());
  roots_.resize(nodes_.size());
  for (const Waiter* waiter : first_of_hold) Link(*waiter, look);
}

void Chains::Link(const Waiter& waiter, const Look& look) {
  const size_t node = nodes_.at(waiter.hold);
  // A rank can freeze after it has entered the call.
  for (const int rank : waiter.hold->party()) {
    const Member* peer = look.training.Find(rank);
    if (peer != nullptr && peer->frozen()) roots_[node][peer];
  }
  for (const int rank : waiter.hold->needs()) {
    const Member& peer = *look.training.Find(rank);
    if (peer.gone()) continue;
    const std::vector<int32_t> threads = ThreadsFor(waiter, peer);
    bool waits = false;
    for (const Waiter& next : look.waits.WaitersOf(rank)) {
      // A rank that passes through short waits is at work.
      if (!(next.seconds() >= kSettledSeconds) || next.hold->solitary()) continue;
      if (next.on_stream || threads.empty() ||
          std::ranges::count(threads, next.wait->thread()) > 0) {
        waits = true;
        graph_[node].push_back(nodes_.at(next.hold));
      }
    }
    if (!waits) roots_[node][&peer] = threads;
  }
}

Roots Chains::RootsOf(const std::vector<const Waiter*>& starts,
                      absl::FunctionRef<bool(const Waiter&, const Member&)> is_blamed) const {
  Roots blamed;
  std::vector<bool> started(graph_.size());
  std::vector<bool> reached(graph_.size());
  for (const Waiter* start : starts) {
    const size_t first = nodes_.at(start->hold);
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

std::vector<const Waiter*> Chains::WaitersFor(const Roots& roots) const {
  const Graph reversed = Reversed(graph_);
  const auto is_wanted = [&](const auto& root) { return roots.contains(root.first); };
  std::vector<bool> leads_there(graph_.size());
  for (size_t node = 0; node < graph_.size(); ++node) {
    if (std::ranges::any_of(roots_[node], is_wanted)) MarkReachable(reversed, node, leads_there);
  }
  std::vector<const Waiter*> waiters = waiters_;
  std::erase_if(waiters,
                [&](const Waiter* waiter) { return !leads_there[nodes_.at(waiter->hold)]; });
  return waiters;
}

}  // namespace hangdog::diagnosis
