#include "server/diagnosis/analysis/knot.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "server/diagnosis/analysis/graph.h"

namespace hangdog::diagnosis {
namespace {

using membership::Member;

bool MayBeInKnot(const Waiter& waiter, Standard standard, const Options& options) {
  if (waiter.seconds() < kSettledSeconds || waiter.hold->needs().empty()) return false;
  if (waiter.hold->needs_only_some() && !waiter.hold->unseen().empty()) return false;
  if (standard == Standard::kProof) {
    return !waiter.guessed && !HasShortTimeout(*waiter.wait) && IsBlocked(*waiter.member);
  }
  return waiter.on_stream || waiter.member->activity().idle_seconds() >= options.stall_after - 1 ||
         waiter.seconds() >= std::min(options.busy_after, options.abort_after);
}

// Starts from all waits, and strikes out those that could end until none is left to strike.
class Finder {
 public:
  Finder(Standard standard, const Look& look)
      : standard_(standard), look_(look), in_knot_(look.waits.waiters().size()) {
    for (const Waiter& waiter : look.waits.waiters()) {
      if (!MayBeInKnot(waiter, standard, look.options)) continue;
      in_knot_[look.waits.PlaceOf(waiter)] = true;
      ties_[waiter.hold].waiters.push_back(&waiter);
    }
  }

  Knot Find() && {
    for (auto& [hold, tie] : ties_) {
      for (const int rank : hold->needs()) {
        const Member& peer = *look_.training.Find(rank);
        if (Holders(tie, peer).empty()) {
          tie.has_free_peer = tie.has_free_peer || !peer.gone();
        } else {
          ++tie.held_peers;
          held_by_[rank].push_back(&tie);
        }
      }
    }
    for (auto& [hold, tie] : ties_) StrikeIfLoose(tie);
    while (!loosened_.empty()) {
      const int rank = loosened_.back();
      loosened_.pop_back();
      Reconsider(rank);
    }
    return WhatRemains();
  }

 private:
  // The waits that share a hold, which end together.
  struct Tie {
    std::vector<const Waiter*> waiters;
    // Of the ranks that it needs.
    int held_peers = 0;
    bool has_free_peer = false;
  };

  // The waits in the knot that keep `peer` from making the call that `tie` needs, if they do.
  std::vector<const Waiter*> Holders(const Tie& tie, const Member& peer) const {
    const std::vector<int32_t> threads = ThreadsFor(*tie.waiters.front(), peer);
    std::vector<const Waiter*> holders;
    for (const Waiter& theirs : look_.waits.WaitersOf(peer.rank)) {
      const bool matters = standard_ == Standard::kSuspicion ||
                           std::ranges::count(threads, theirs.wait->thread()) > 0;
      if (matters && in_knot_[look_.waits.PlaceOf(theirs)]) holders.push_back(&theirs);
    }
    if (standard_ == Standard::kProof && holders.size() < threads.size()) holders.clear();
    return holders;
  }

  void StrikeIfLoose(Tie& tie) {
    const bool one_will_do = tie.waiters.front()->hold->needs_only_some();
    if (tie.held_peers > 0 && !(one_will_do && tie.has_free_peer)) return;
    for (const Waiter* waiter : std::exchange(tie.waiters, {})) {
      in_knot_[look_.waits.PlaceOf(*waiter)] = false;
      loosened_.push_back(waiter->member->rank);
    }
  }

  // One of the rank's waits has been struck out, so it may be free to make calls.
  void Reconsider(int rank) {
    const Member& peer = *look_.training.Find(rank);
    std::erase_if(held_by_[rank], [&](Tie* tie) {
      if (tie->waiters.empty()) return true;
      if (!Holders(*tie, peer).empty()) return false;
      --tie->held_peers;
      tie->has_free_peer = true;
      StrikeIfLoose(*tie);
      return true;
    });
  }

  Knot WhatRemains() const {
    Knot knot;
    for (const Waiter& waiter : look_.waits.waiters()) {
      if (in_knot_[look_.waits.PlaceOf(waiter)]) knot.waiters.push_back(&waiter);
    }
    for (const auto& [hold, tie] : ties_) {
      if (tie.waiters.empty()) continue;
      for (const int rank : hold->needs()) {
        std::ranges::copy(Holders(tie, *look_.training.Find(rank)),
                          std::back_inserter(knot.holders[hold]));
      }
    }
    return knot;
  }

  const Standard standard_;
  const Look& look_;
  // By the waiter's place.
  std::vector<bool> in_knot_;
  absl::flat_hash_map<const Hold*, Tie> ties_;
  // By rank: the ties that need it, while it is held.
  absl::flat_hash_map<int, std::vector<Tie*>> held_by_;
  std::vector<int> loosened_;
};

}  // namespace

Knot FindKnot(Standard standard, const Look& look) { return Finder(standard, look).Find(); }

std::vector<bool> OnFirstCycle(const Knot& knot) {
  // A wait leads where its hold does, so the graph is one of holds.
  absl::flat_hash_map<const Hold*, size_t> nodes;
  for (const Waiter* waiter : knot.waiters) nodes.try_emplace(waiter->hold, nodes.size());
  Graph graph(nodes.size());
  for (const auto& [hold, holders] : knot.holders) {
    for (const Waiter* holder : holders) graph[nodes.at(hold)].push_back(nodes.at(holder->hold));
  }
  const std::vector<size_t> components = Components(graph);
  std::vector<bool> leads_on(graph.size());
  for (size_t node = 0; node < graph.size(); ++node) {
    for (const size_t next : graph[node]) {
      if (components[next] != components[node]) leads_on[components[node]] = true;
    }
  }
  // Of those that share a hold on the cycle, only the ones that it comes back to are on it.
  absl::flat_hash_set<const Waiter*> on_cycle;
  for (const auto& [hold, holders] : knot.holders) {
    if (!leads_on[components[nodes.at(hold)]]) on_cycle.insert(holders.begin(), holders.end());
  }
  std::vector<bool> marks;
  marks.reserve(knot.waiters.size());
  for (const Waiter* waiter : knot.waiters) marks.push_back(on_cycle.contains(waiter));
  return marks;
}

}  // namespace hangdog::diagnosis
