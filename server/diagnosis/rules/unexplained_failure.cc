// Ranks died of a timeout or a lost connection, and no peer's end explains it.
#include <set>

#include "server/diagnosis/rules/rules.h"

namespace hangdog::diagnosis {
namespace {

// What the rank is held up in, or was as it died. Null if nothing is known to hold it up.
const v1::Wait* WaitOf(const Member& member, const WaitGraph& waits) {
  const v1::Membership& membership = *member.membership;
  if (!membership.waits().empty()) return &membership.waits(0);
  const bool died_waiting = membership.has_broken_wait() && !membership.broken_wait().guessed();
  return died_waiting ? &membership.broken_wait() : waits.HeldUpOnDevice(member);
}

// The ranks at the end of the chain of waits that began with `victim`'s.
Members LateRanks(const Failure& victim, const Snapshot& snapshot) {
  std::set<const Member*> late;
  std::set<const Member*> seen = {victim.member};
  std::set<const Dependency*> followed;
  std::vector<const Dependency*> to_visit;
  const auto follow = [&](const Member& member, const v1::Wait& wait) {
    const Dependency* dependency = snapshot.waits.Analyze(member, wait).dependency;
    if (followed.insert(dependency).second) to_visit.push_back(dependency);
  };
  follow(*victim.member, *victim.wait);
  while (!to_visit.empty()) {
    const Dependency& dependency = *to_visit.back();
    to_visit.pop_back();
    for (const int rank : dependency.needs()) {
      const Member& peer = *snapshot.training.Find(rank);
      if (!seen.insert(&peer).second) continue;
      if (const v1::Wait* wait = WaitOf(peer, snapshot.waits)) {
        follow(peer, *wait);
      } else {
        late.insert(&peer);
      }
    }
  }
  return {late.begin(), late.end()};
}

Finding NewTimeout(const Failure& failure, const Snapshot& snapshot) {
  const Members late = LateRanks(failure, snapshot);
  Finding finding = late.empty() ? NewFinding(Cause::kTimeout, kind::kCollectiveStalled)
                                 : NewFinding(Cause::kTimeoutOnLateRank, kind::kRankStuck, late);
  for (const Member* suspect : late) finding.suspects.push_back({.member = suspect});
  finding.wait = failure.wait;
  return finding;
}

}  // namespace

std::optional<Finding> FindUnexplainedFailure(const Snapshot& snapshot) {
  if (snapshot.failures.empty() || snapshot.training.members.empty() ||
      !std::ranges::all_of(snapshot.failures, &Failure::victim)) {
    return std::nullopt;
  }
  const Failure& first = snapshot.failures.front();
  const auto told_to_end_before = [&](const Member* other) {
    const v1::Process& process = *other->process;
    return WasToldToEnd(process) && (!process.has_told_to_end_seconds_ago() ||
                                     process.told_to_end_seconds_ago() > first.seconds_ago);
  };
  if (std::ranges::any_of(snapshot.training.Everyone(), told_to_end_before)) return std::nullopt;

  const bool timed_out = first.Is(signatures::Cause::kCollectiveTimeout) ||
                         first.Is(signatures::Cause::kNoUniqueId) ||
                         first.Is(signatures::Cause::kRendezvousTimeout);
  Finding finding = NewFinding(Cause::kCallFailed, kind::kRankCrashed, {first.member});
  if (timed_out) {
    finding = NewTimeout(first, snapshot);
  } else if (first.signature != nullptr) {
    const std::vector<int> missing = snapshot.training.MissingRanks();
    finding = {
        .cause = missing.empty() ? Cause::kConnectionLost : Cause::kConnectionLostToUnwatched,
        .kind = first.signature->kind,
        .others = missing};
  }
  RestOn(first, finding);
  // A peer's death can be noticed later than the errors that it causes.
  finding.provisional = !timed_out && first.seconds_ago < kTimings.notice_death.seconds;
  return finding;
}

}  // namespace hangdog::diagnosis
