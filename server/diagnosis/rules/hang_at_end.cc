// A rank hangs in destroy_process_group, or after its last line. No rank waits for it, but its
// launcher and the user do.
#include "server/diagnosis/rules/rules.h"

namespace hangdog::diagnosis {

std::optional<Finding> FindHangAtEnd(const Snapshot& snapshot) {
  if (snapshot.training.solo) return std::nullopt;
  const double threshold = snapshot.options.Capped(snapshot.options.stall_after);
  Finding finding{.kind = kind::kRankStuck};
  Waiters destroying;
  for (const Member* member : snapshot.training.Everyone()) {
    const v1::Process& process = *member->process;
    const auto runs = [](const v1::Process* child) { return !child->has_exit(); };
    if (member->over() || member->frozen() || member->activity().idle_seconds() < threshold ||
        std::ranges::any_of(member->children, runs)) {
      continue;
    }
    if (const auto waiters = snapshot.waits.WaitersOf(member->rank); !waiters.empty()) {
      const Waiter& waiter = waiters.front();
      const bool alone = waiter.wait->kind() == v1::WAIT_KIND_DESTROY && waiter.dependency->alone();
      if (!alone || !IsOverlong(waiter, threshold, nullptr, snapshot.options)) continue;
      destroying.push_back(&waiter);
    } else {
      if (!process.has_ending() || process.ending().seconds_ago() < threshold) continue;
      finding.waits.push_back({member->key()});
      finding.seconds = std::max(finding.seconds, member->activity().idle_seconds());
    }
    finding.members.push_back(member);
    finding.suspects.push_back({.member = member, .idle = true, .native = true});
  }
  if (finding.members.empty()) return std::nullopt;
  finding.cause = destroying.empty() ? Cause::kHangAtExit : Cause::kHangInDestroy;
  finding.culprits = RanksOf(finding.members);
  RestOn(destroying, finding);
  return finding;
}

}  // namespace hangdog::diagnosis
