#include "server/diagnosis/analysis/deadlock.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "server/diagnosis/analysis/graph.h"

namespace hangdog::diagnosis {
namespace {

bool MayBeDeadlocked(const Waiter& waiter, Certainty certainty, const Options& options) {
  if (waiter.seconds() < kTimings.settled_wait.seconds || waiter.dependency->needs().empty())
    return false;
  if (waiter.dependency->needs_only_some() && !waiter.dependency->unseen().empty()) return false;
  if (certainty == Certainty::kProof) {
    return !waiter.guessed && !HasShortTimeout(*waiter.wait) && IsBlocked(*waiter.member);
  }
  return waiter.on_stream || waiter.member->activity().idle_seconds() >= options.stall_after - 1 ||
         waiter.seconds() >= options.Capped(options.busy_after);
}

// Starts from all waits, and removes those that could end until none is left to remove.
class DeadlockFinder {
 public:
  DeadlockFinder(Certainty certainty, const Snapshot& snapshot)
      : certainty_(certainty), snapshot_(snapshot) {
    for (const Waiter& waiter : snapshot.waits.waiters()) {
      if (!MayBeDeadlocked(waiter, certainty, snapshot.options)) continue;
      deadlocked_.insert(&waiter);
      nodes_[waiter.dependency].waiters.push_back(&waiter);
    }
  }

  Deadlock Find() && {
    for (auto& [dependency, node] : nodes_) {
      for (const int rank : dependency->needs()) {
        const Member& peer = *snapshot_.training.Find(rank);
        if (Blockers(node, peer).empty()) {
          node.has_free_peer = node.has_free_peer || !peer.gone();
        } else {
          ++node.blocked_peers;
          needed_by_[rank].push_back(&node);
        }
      }
    }
    for (auto& [dependency, node] : nodes_) RemoveIfFree(node);
    while (!freed_.empty()) {
      const int rank = freed_.back();
      freed_.pop_back();
      Reconsider(rank);
    }
    return WhatRemains();
  }

 private:
  // The waits that share a dependency, which end together.
  struct Node {
    Waiters waiters;
    // Of the ranks that it needs.
    int blocked_peers = 0;
    bool has_free_peer = false;
  };

  // The deadlocked waits that keep `peer` from making the call that `node` needs, if they do.
  Waiters Blockers(const Node& node, const Member& peer) const {
    const std::vector<int32_t> threads = ThreadsFor(*node.waiters.front(), peer);
    Waiters blockers;
    for (const Waiter& theirs : snapshot_.waits.WaitersOf(peer.rank)) {
      const bool matters = certainty_ == Certainty::kSuspicion ||
                           std::ranges::count(threads, theirs.wait->thread()) > 0;
      if (matters && deadlocked_.contains(&theirs)) blockers.push_back(&theirs);
    }
    if (certainty_ == Certainty::kProof && blockers.size() < threads.size()) blockers.clear();
    return blockers;
  }

  void RemoveIfFree(Node& node) {
    const bool one_will_do = node.waiters.front()->dependency->needs_only_some();
    if (node.blocked_peers > 0 && !(one_will_do && node.has_free_peer)) return;
    for (const Waiter* waiter : std::exchange(node.waiters, {})) {
      deadlocked_.erase(waiter);
      freed_.push_back(waiter->member->rank);
    }
  }

  // One of the rank's waits has been removed, so it may be free to make calls.
  void Reconsider(int rank) {
    const Member& peer = *snapshot_.training.Find(rank);
    std::erase_if(needed_by_[rank], [&](Node* node) {
      if (node->waiters.empty()) return true;
      if (!Blockers(*node, peer).empty()) return false;
      --node->blocked_peers;
      node->has_free_peer = true;
      RemoveIfFree(*node);
      return true;
    });
  }

  Deadlock WhatRemains() const {
    Deadlock deadlock{
        snapshot_.waits.Select([&](const Waiter& w) { return deadlocked_.contains(&w); })};
    for (const auto& [dependency, node] : nodes_) {
      if (node.waiters.empty()) continue;
      for (const int rank : dependency->needs()) {
        std::ranges::copy(Blockers(node, *snapshot_.training.Find(rank)),
                          std::back_inserter(deadlock.blockers[dependency]));
      }
    }
    return deadlock;
  }

  const Certainty certainty_;
  const Snapshot& snapshot_;
  absl::flat_hash_set<const Waiter*> deadlocked_;
  absl::flat_hash_map<const Dependency*, Node> nodes_;
  // By rank: the nodes that need it, while it is blocked.
  absl::flat_hash_map<int, std::vector<Node*>> needed_by_;
  std::vector<int> freed_;
};

}  // namespace

Deadlock FindDeadlockedWaits(Certainty certainty, const Snapshot& snapshot) {
  return DeadlockFinder(certainty, snapshot).Find();
}

Waiters RootCycles(const Deadlock& deadlock) {
  // A wait leads where its dependency does, so the graph is one of dependencies.
  absl::flat_hash_map<const Dependency*, size_t> nodes;
  for (const Waiter* waiter : deadlock.waiters) nodes.try_emplace(waiter->dependency, nodes.size());
  Graph graph(nodes.size());
  for (const auto& [dependency, blockers] : deadlock.blockers) {
    for (const Waiter* blocker : blockers)
      graph[nodes.at(dependency)].push_back(nodes.at(blocker->dependency));
  }
  const std::vector<size_t> components = Components(graph);
  std::vector<bool> leads_on(graph.size());
  for (size_t node = 0; node < graph.size(); ++node) {
    for (const size_t next : graph[node]) {
      if (components[next] != components[node]) leads_on[components[node]] = true;
    }
  }
  // Of those that share a dependency on the cycle, only the ones that it comes back to are on it.
  absl::flat_hash_set<const Waiter*> on_cycle;
  for (const auto& [dependency, blockers] : deadlock.blockers) {
    if (!leads_on[components[nodes.at(dependency)]])
      on_cycle.insert(blockers.begin(), blockers.end());
  }
  Waiters waiters = deadlock.waiters;
  std::erase_if(waiters, [&](const Waiter* waiter) { return !on_cycle.contains(waiter); });
  return waiters;
}

}  // namespace hangdog::diagnosis
