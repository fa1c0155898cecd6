// Ranks died of a timeout or a lost connection, and no peer's end explains it.
#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "common/text/words.h"
#include "server/diagnosis/rules/rules.h"
#include "server/wording/wording.h"

namespace hangdog::diagnosis {
namespace {

using membership::Member;
using signatures::Cause;

// A peer's death can be noticed later than its echo.
constexpr double kWaitForCauseSeconds = 2;

// The ranks at the end of the chain of waits that began with `victim`'s.
std::vector<const Member*> Absentees(const Member& victim, const Look& look) {
  std::set<const Member*> absentees;
  std::set<const Member*> seen = {&victim};
  std::set<const Hold*> followed;
  std::vector<const Hold*> to_visit;
  const auto follow = [&](const Member& member, const v1::Wait& wait) {
    const Hold* hold = look.waits.Analyze(member, wait).hold;
    if (followed.insert(hold).second) to_visit.push_back(hold);
  };
  follow(victim, victim.membership->broken_wait());
  while (!to_visit.empty()) {
    const Hold& hold = *to_visit.back();
    to_visit.pop_back();
    for (const int rank : hold.needs()) {
      const Member& peer = *look.training.Find(rank);
      if (!seen.insert(&peer).second) continue;
      const v1::Membership& theirs = *peer.membership;
      if (!theirs.waits().empty()) {
        follow(peer, theirs.waits(0));
      } else if (theirs.has_broken_wait() && !theirs.broken_wait().guessed()) {
        follow(peer, theirs.broken_wait());
      } else {
        absentees.insert(&peer);
      }
    }
  }
  return {absentees.begin(), absentees.end()};
}

Finding DescribeTimeout(const Failure& failure, const Look& look) {
  const std::string what = absl::StrCat(NameOf(*failure.member), " timed out in ",
                                        WaitText(failure.member->membership->broken_wait()));
  const std::vector<const Member*> absentees = Absentees(*failure.member, look);
  if (absentees.empty()) {
    Finding finding = NewFinding(kind::kCollectiveStalled, severity::kFatal, what);
    finding.incident.add_advice("Check the network between the ranks, or raise the timeout.");
    return finding;
  }
  Finding finding =
      NewFinding(kind::kRankStuck, severity::kFatal,
                 absl::StrCat(what, ", waiting for ", NamesOf(absentees)), RankList(absentees));
  for (const Member* absentee : absentees) {
    finding.suspects.push_back(
        {.process = absentee->key(), .rank = absentee->rank, .state = "had not made the call"});
  }
  finding.incident.add_advice(
      "See why that rank was late. If it is meant to be, raise the timeout.");
  return finding;
}

}  // namespace

std::optional<Finding> FindUnexplainedFailure(const Look& look) {
  if (look.failures.empty() || look.training.members.empty() ||
      !std::ranges::all_of(look.failures, &Failure::victim)) {
    return std::nullopt;
  }
  const Failure& first = look.failures.front();
  const auto dismissed_before = [&](const Member* other) {
    const v1::Process& process = *other->process;
    return WasDismissed(process) && (!process.has_dismissed_seconds_ago() ||
                                     process.dismissed_seconds_ago() > first.seconds_ago);
  };
  if (std::ranges::any_of(look.training.Everyone(), dismissed_before)) {
    return std::nullopt;
  }

  const bool timed_out = first.Is(Cause::kCollectiveTimeout) || first.Is(Cause::kRendezvousTimeout);
  Finding finding;
  if (timed_out) {
    finding = DescribeTimeout(first, look);
  } else if (first.signature != nullptr) {
    finding = NewFinding(first.signature->kind, severity::kFatal,
                         absl::StrCat(NameOf(*first.member), " ",
                                      first.signature->echo ? "lost the connection to another rank"
                                                            : first.signature->summary));
    const std::vector<int> missing = look.training.MissingRanks();
    finding.incident.add_advice(
        missing.empty() ? "No rank had ended before that. Check the network between the ranks."
                        : absl::StrCat("hangdog does not watch ", RanksText(missing),
                                       ". Look there for the first error."));
  } else {
    finding = NewFinding(kind::kRankCrashed, severity::kFatal,
                         absl::StrCat(NameOf(*first.member), " failed in a collective call"),
                         RankList({&first.member, 1}));
    finding.incident.add_advice("Mend this error. Any errors of other ranks follow from it.");
  }
  if (first.exception != nullptr) {
    finding.incident.add_evidence(
        absl::StrCat("The error was ", ExceptionText(*first.exception), "."));
    AddLocation(UserFrame(first.exception->frames()), finding.incident);
  }
  finding.fault = FaultOf(*first.member);
  finding.seconds = first.seconds_ago;
  finding.hopeless = true;
  finding.settling = !timed_out && first.seconds_ago < kWaitForCauseSeconds;
  return finding;
}

}  // namespace hangdog::diagnosis
