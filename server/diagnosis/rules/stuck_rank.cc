// Ranks have waited long for one that waits for nobody: it is idle, working or frozen.
#include "server/diagnosis/analysis/chains.h"
#include "server/diagnosis/rules/rules.h"

namespace hangdog::diagnosis {
namespace {

bool IsIdle(const Member& member, const Options& options) {
  // Its last sign of work is noticed a poll or two after the others have begun to wait.
  const double still =
      member.frozen() ? member.activity().frozen_seconds() : member.activity().idle_seconds();
  return still >= options.Capped(options.stall_after) - 1;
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
