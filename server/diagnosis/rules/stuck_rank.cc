// Ranks have waited long for one that waits for nobody: it is idle, working or frozen.
#include <algorithm>
#include <functional>
#include <map>

#include "absl/strings/str_cat.h"
#include "common/text/words.h"
#include "server/diagnosis/analysis/chains.h"
#include "server/diagnosis/analysis/streams.h"
#include "server/diagnosis/rules/rules.h"
#include "server/wording/wording.h"

namespace hangdog::diagnosis {
namespace {

using membership::Member;

bool IsIdle(const Member& member, const Options& options) {
  // Its last sign of work is noticed a look or two after the others have begun to wait.
  const double still =
      member.frozen() ? member.activity().frozen_seconds() : member.activity().idle_seconds();
  return still >= std::min(options.stall_after, options.abort_after) - 1;
}

void ExplainFrozen(const std::vector<const Member*>& frozen, v1::Incident& incident) {
  const Member& first = *frozen.front();
  const std::string since = SecondsText(first.activity().frozen_seconds());
  const int pid = first.process->pid();
  if (first.activity().stopped()) {
    incident.add_evidence(absl::StrCat(Capitalized(NameOf(first)), " (pid ", pid,
                                       ") was stopped by a signal ", since, " ago."));
    incident.add_advice(absl::StrCat("To let it go on: kill -CONT ", pid));
  } else if (first.activity().in_debugger()) {
    incident.add_advice(absl::StrCat("A debugger holds pid ", pid, ". Continue or detach it."));
  } else {
    incident.add_evidence(absl::StrCat("No thread of pid ", pid, " has run for ", since, "."));
    incident.add_advice("Look for a paused container, heavy swapping, or a hung disk or driver.");
  }
}

void ExplainStuck(const Member& root, bool idle, v1::Incident& incident) {
  const v1::Process& process = *root.process;
  const std::string name = Capitalized(NameOf(root));
  AddHiddenExceptions(root, incident);
  if (process.has_expectation()) {
    incident.add_evidence(absl::StrCat(name, " expected \"", process.expectation().label(),
                                       "\" to take at most ",
                                       SecondsText(process.expectation().allowed_seconds()), "."));
  }
  if (root.activity().gil_held()) {
    incident.add_evidence(name + " is in native code that holds the GIL, and so ignores Ctrl-C.");
  }
  if (process.has_ending()) {
    incident.add_evidence(name + " has reached the end of its code, but has not exited.");
    incident.add_advice("Every rank must make the same collective calls before it finishes.");
  } else if (root.activity().in_debugger()) {
    incident.add_advice("The job goes on when you leave the debugger. hangdog will not end it.");
  } else {
    incident.add_advice(absl::StrCat(
        idle ? "See what that line waits for." : "Look for a loop that never ends.",
        R"( If this is meant to take long, declare it: with hangdog.expect("name", "20m"):)"));
  }
}

Finding Describe(const Roots& roots, const std::vector<const Waiter*>& waiters, const Look& look) {
  std::vector<const Member*> culprits;
  for (const auto& [root, threads] : roots) culprits.push_back(root);
  const bool frozen = std::ranges::any_of(culprits, &Member::frozen);
  if (frozen) std::erase_if(culprits, [](const Member* root) { return !root->frozen(); });
  const Member& first = *culprits.front();
  const bool gpu_is_behind = !frozen && HasQueued(first, *waiters.front());
  const bool idle = IsIdle(first, look.options) && !gpu_is_behind;

  std::vector<int> waiting;
  double longest = 0;
  for (const Waiter* waiter : waiters) {
    waiting.push_back(waiter->member->rank);
    longest = std::max(longest, waiter->seconds());
  }
  std::string state = idle ? "idle" : "busy elsewhere";
  if (frozen) state = "frozen";
  if (first.activity().in_debugger()) state = "in a debugger";
  const std::vector<int> ranks = RankList(culprits);
  // Another thread of a culprit may be among those that wait.
  const auto is_culprit = [&](int rank) { return std::ranges::binary_search(ranks, rank); };
  if (!std::ranges::all_of(waiting, is_culprit)) std::erase_if(waiting, is_culprit);
  Finding finding = NewFinding(
      frozen ? kind::kRankFrozen : kind::kRankStuck, severity::kWarning,
      absl::StrCat(RanksDo(ranks, "is ", "are "), state, " while ", RanksDo(waiting, "has", "have"),
                   " waited ", SecondsText(longest), " in ", WaitText(*waiters.front()->wait)),
      ranks);
  for (const Member* root : culprits) {
    finding.suspects.push_back(
        {.process = root->key(),
         .rank = root->rank,
         .state = ActivityText(root->activity(), IsIdle(*root, look.options)),
         .threads = roots.at(root),
         .native = root->activity().gil_held()});
  }
  if (frozen) {
    ExplainFrozen(culprits, finding.incident);
  } else if (gpu_is_behind) {
    finding.incident.add_evidence(Capitalized(NameOf(first)) +
                                  " has queued the call, but its GPU has not reached it.");
    finding.incident.add_advice(
        "Look at what it queued before: a kernel that is slow, or never ends.");
  } else {
    ExplainStuck(first, idle, finding.incident);
  }
  AddWaiterRows(waiters, finding.incident);
  RestOn(waiters, finding);
  return finding;
}

}  // namespace

std::optional<Finding> FindStuckRank(const Look& look) {
  const Options& options = look.options;
  const double soonest = std::min({options.stall_after, options.busy_after, options.abort_after});
  std::multimap<double, const Waiter*, std::greater<>> longest_first;
  for (const Waiter& waiter : look.waits.waiters()) {
    if (!(waiter.seconds() >= soonest)) continue;
    const double seconds = UnexpectedSeconds(waiter, options);
    if (seconds >= 0) longest_first.emplace(seconds, &waiter);
  }
  if (longest_first.empty()) return std::nullopt;
  std::vector<const Waiter*> starts;
  for (const auto& [seconds, waiter] : longest_first) starts.push_back(waiter);

  // Those that began to wait a moment later belong in the picture too.
  const Chains chains(look, std::min(soonest, kSettledSeconds));
  const Roots blamed = chains.RootsOf(starts, [&](const Waiter& waiter, const Member& root) {
    const bool idle = IsIdle(root, options) && (root.frozen() || !HasQueued(root, waiter));
    return IsOverlong(waiter, idle ? options.stall_after : options.busy_after, &root, options);
  });
  if (blamed.empty()) return std::nullopt;
  return Describe(blamed, chains.WaitersFor(blamed), look);
}

}  // namespace hangdog::diagnosis
