#include "server/coordinator/signal_tracker.h"

#include <algorithm>

#include "common/base/timings.h"
#include "server/diagnosis/analysis/failures.h"
#include "server/diagnosis/analysis/waits.h"

namespace hangdog::coordinator {

using diagnosis::UserSignals;
using membership::Member;

UserSignals SignalTracker::Update(const membership::Training& training, bool made_calls) {
  const std::vector<const Member*> everyone = training.Everyone();
  if (made_calls && std::ranges::none_of(everyone, &Member::gone)) signalled_agents_.clear();
  bool repeated = false;
  for (const Member* member : everyone) {
    if (member->host->interrupted()) signalled_agents_.insert(membership::AgentOf(*member->host));
    repeated = repeated || (member->heard && member->host->interrupted_again());
  }
  if (signalled_agents_.empty()) return UserSignals::kNone;
  if (repeated) return UserSignals::kRepeated;

  // If the user has stopped one host only, the fate of the others matters again after a while.
  const auto may_be_handling_it = [&](const Member* member) {
    return signalled_agents_.contains(membership::AgentOf(*member->host)) &&
           (member->heard ? member->process->exit().seconds_ago() : member->silent_seconds) <
               kTimings.host_timeout.seconds;
  };
  const auto is_signalled = [&](const Member* member) {
    return member->heard && signalled_agents_.contains(membership::AgentOf(*member->host));
  };
  return std::ranges::any_of(everyone, may_be_handling_it) ||
                 std::ranges::all_of(everyone, is_signalled)
             ? UserSignals::kOne
             : UserSignals::kNone;
}

bool MattersAfterSignal(const membership::Training& training, const diagnosis::Finding& finding) {
  if (!finding.waits.empty()) return true;
  const auto just_ended = [](const Member& member) {
    return member.over() &&
           diagnosis::SecondsSinceEnd(*member.process) < kTimings.host_timeout.seconds;
  };
  return finding.proven_dead && std::ranges::any_of(training.members, diagnosis::IsBlocked) &&
         std::ranges::none_of(training.members, just_ended);
}

}  // namespace hangdog::coordinator
