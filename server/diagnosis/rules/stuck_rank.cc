// Ranks have waited long for one that waits for nobody: it is idle, working or frozen.
#include "absl/functional/function_ref.h"
#include "server/diagnosis/analysis/graph.h"
#include "server/diagnosis/rules/rules.h"

namespace hangdog::diagnosis {
namespace {

// Ranks at the end of a chain of waits, and the threads of each that are awaited.
using Roots = std::map<const Member*, std::vector<int32_t>>;

// Follows waits, from rank to rank, to the ranks that wait for nobody.
class Chains {
 public:
  // Of the waits that have lasted `min_seconds`, which must be no more than a settled wait.
  Chains(const Snapshot& snapshot, double min_seconds) {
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

  // The roots that `is_blamed` for one of `starts`. Each is tried with the first start that leads
  // to it, and with the first of each dependency that needs it, so the longest must come first.
  Roots RootsOf(const Waiters& starts,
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

  // By rank.
  Waiters WaitersFor(const Roots& roots) const {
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

 private:
  void Link(const Waiter& waiter, const Snapshot& snapshot) {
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
        if (!(next.seconds() >= kTimings.settled_wait.seconds) || next.dependency->alone())
          continue;
        if (next.on_stream || threads.empty() ||
            std::ranges::count(threads, next.wait->thread()) > 0) {
          waits = true;
          graph_[node].push_back(nodes_.at(next.dependency));
        }
      }
      if (!waits) roots_[node][&peer] = threads;
    }
  }

  Waiters waiters_;
  // The graph is one of dependencies.
  absl::flat_hash_map<const Dependency*, size_t> nodes_;
  Graph graph_;
  // By node, those that it waits for itself.
  std::vector<Roots> roots_;
};

bool IsIdle(const Member& member, const Options& options) {
  // Its last sign of work is noticed a poll or two after the others have begun to wait.
  const double idle =
      member.frozen() ? member.activity().frozen_seconds() : member.activity().idle_seconds();
  return idle >= options.Capped(options.stall_after) - 1;
}

Cause WhyStuck(const Member& root, const Waiter& waiter, const Options& options) {
  const v1::Activity& activity = root.activity();
  if (root.frozen()) {
    if (activity.stopped()) return Cause::kStoppedBySignal;
    return activity.in_debugger() ? Cause::kStoppedByDebugger : Cause::kFrozen;
  }
  if (HasQueued(root, waiter)) return Cause::kGpuBehind;
  if (root.process->has_ending()) return Cause::kFinishedEarly;
  if (activity.in_debugger()) return Cause::kInDebugger;
  return IsIdle(root, options) ? Cause::kIdle : Cause::kBusy;
}

}  // namespace

std::optional<Finding> FindStuckRank(const Snapshot& snapshot) {
  const Options& options = snapshot.options;
  const double soonest = options.Capped(std::min(options.stall_after, options.busy_after));
  std::multimap<double, const Waiter*, std::greater<>> longest_first;
  for (const Waiter& waiter : snapshot.waits.waiters()) {
    if (!(waiter.seconds() >= soonest)) continue;
    const double seconds = UnexpectedSeconds(waiter, options);
    if (seconds >= 0) longest_first.emplace(seconds, &waiter);
  }
  if (longest_first.empty()) return std::nullopt;
  Waiters starts;
  for (const auto& [seconds, waiter] : longest_first) starts.push_back(waiter);

  // Those that began to wait a moment later are shown too.
  const Chains chains(snapshot, std::min(soonest, kTimings.settled_wait.seconds));
  const Roots blamed = chains.RootsOf(starts, [&](const Waiter& waiter, const Member& root) {
    const bool idle = IsIdle(root, options) && (root.frozen() || !HasQueued(root, waiter));
    return IsOverlong(waiter, idle ? options.stall_after : options.busy_after, &root, options);
  });
  if (blamed.empty()) return std::nullopt;

  Members culprits;
  for (const auto& [root, threads] : blamed) culprits.push_back(root);
  const bool frozen = std::ranges::any_of(culprits, &Member::frozen);
  if (frozen) std::erase_if(culprits, [](const Member* root) { return !root->frozen(); });
  const Waiters waiters = chains.WaitersFor(blamed);
  Finding finding = NewFinding(WhyStuck(*culprits.front(), *waiters.front(), options),
                               frozen ? kind::kRankFrozen : kind::kRankStuck, culprits);
  for (const Member* root : culprits) {
    finding.suspects.push_back(
        {root, IsIdle(*root, options), blamed.at(root), root->activity().gil_held()});
  }
  finding.waiters = waiters;
  RestOn(waiters, finding);
  return finding;
}

}  // namespace hangdog::diagnosis
