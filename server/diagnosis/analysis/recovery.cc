#include "server/diagnosis/analysis/recovery.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "proto/util/process.h"

namespace hangdog::diagnosis {
namespace {

using membership::Member;

bool EndsInFailedCall(const v1::Group& group) {
  return !group.calls().empty() && group.calls().rbegin()->state() == v1::CALL_STATE_FAILED;
}

}  // namespace

bool IsRecovering(const Member& member) {
  if (!member.alive() || member.process->has_ending()) return false;
  const v1::Membership& membership = *member.membership;
  return member.gone() || membership.phase() == v1::PHASE_JOIN_FAILED ||
         membership.has_broken_wait() || std::ranges::any_of(membership.groups(), EndsInFailedCall);
}

bool HasRegrouped(const membership::Training& training) {
  return std::ranges::any_of(training.members, [](const Member& member) {
    return !member.current() && membership::HasMetAllPeers(LatestMembership(*member.process));
  });
}

int64_t CountCallsInWholeGroups(const membership::Training& training) {
  absl::flat_hash_set<int> gone;
  for (const Member& member : training.members) {
    if (member.gone()) gone.insert(member.rank);
  }
  const auto is_gone = [&](int rank) { return gone.contains(rank); };
  int64_t calls = 0;
  for (const Member& member : training.members) {
    for (const v1::Group& group : member.membership->groups()) {
      const bool whole =
          gone.empty() || (!group.ranks().empty() && std::ranges::none_of(group.ranks(), is_gone));
      if (whole) calls += group.issued();
    }
  }
  return calls;
}

}  // namespace hangdog::diagnosis
