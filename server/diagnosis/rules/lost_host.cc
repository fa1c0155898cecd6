// A host with ranks at work no longer reports. Only the link to the coordinator may be cut, so this
// is fatal only once a rank elsewhere has failed for want of a peer.
#include "server/diagnosis/rules/rules.h"

namespace hangdog::diagnosis {

std::optional<Finding> FindLostHost(const Snapshot& snapshot) {
  const Options& options = snapshot.options;
  Members lost = SelectMembers(snapshot.training, [](const Member& m) { return m.lost(); });
  if (lost.empty() || snapshot.training.solo) return std::nullopt;
  std::ranges::stable_sort(lost, std::greater(), &Member::silent_seconds);
  const auto victim = std::ranges::find_if(snapshot.failures, &Failure::victim);
  if (victim != snapshot.failures.end()) {
    Finding finding = NewFinding(Cause::kHostLost, kind::kHostLost, lost);
    RestOn(*victim, finding);
    return finding;
  }

  Finding finding = NewFinding(Cause::kHostSilent, kind::kHostLost, lost);
  finding.seconds = lost.front()->silent_seconds;
  const double timeout = kTimings.host_timeout.seconds;
  if (finding.seconds < std::max(options.Capped(options.stall_after), timeout)) return std::nullopt;
  const auto waiting_for = [&](double seconds) {
    return snapshot.waits.Select(
        [&](const Waiter& w) { return IsOverlong(w, seconds, nullptr, options); });
  };
  finding.waiters = waiting_for(timeout / 2);
  // Only such a wait lets --abort-after end the job.
  RestOn(waiting_for(options.abort_after), finding);
  return finding;
}

}  // namespace hangdog::diagnosis
