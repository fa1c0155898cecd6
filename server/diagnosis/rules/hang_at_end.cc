// A rank hangs in destroy_process_group, or after its last line. No rank waits for it, but its
// launcher and the user do.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "common/text/words.h"
#include "server/diagnosis/rules/rules.h"
#include "server/wording/wording.h"

namespace hangdog::diagnosis {

std::optional<Finding> FindHangAtEnd(const Look& look) {
  if (look.training.solo) return std::nullopt;
  const double patience = std::min(look.options.stall_after, look.options.abort_after);
  std::vector<const membership::Member*> hung;
  Finding rest;
  std::vector<const Waiter*> destroying;
  for (const membership::Member* member : look.training.Everyone()) {
    const v1::Process& process = *member->process;
    const auto runs = [](const v1::Process* child) { return !child->has_exit(); };
    if (member->over() || member->frozen() || member->activity().idle_seconds() < patience ||
        std::ranges::any_of(member->children, runs)) {
      continue;
    }
    const auto waiters = look.waits.WaitersOf(member->rank);
    if (!waiters.empty()) {
      const Waiter* waiter = &waiters.front();
      if (waiter->wait->kind() != v1::WAIT_KIND_DESTROY || !waiter->hold->solitary() ||
          !IsOverlong(*waiter, patience, nullptr, look.options)) {
        continue;
      }
      destroying.push_back(waiter);
    } else if (process.has_ending() && process.ending().seconds_ago() >= patience) {
      rest.waits.push_back({member->key()});
      rest.seconds = std::max(rest.seconds, member->activity().idle_seconds());
    } else {
      continue;
    }
    hung.push_back(member);
  }
  if (hung.empty()) return std::nullopt;
  RestOn(destroying, rest);
  const bool in_destroy = !destroying.empty();

  Finding finding = NewFinding(
      kind::kRankStuck, severity::kWarning,
      absl::StrCat(NamesOf(hung), in_destroy ? " entered destroy_process_group " : " finished ",
                   SecondsText(rest.seconds), " ago, but did not ", in_destroy ? "return" : "exit"),
      RankList(hung));
  finding.waits = rest.waits;
  finding.seconds = rest.seconds;
  for (const membership::Member* member : hung) {
    finding.suspects.push_back({.process = member->key(),
                                .rank = member->rank,
                                .state = ActivityText(member->activity(), true),
                                .native = true});
  }
  AddHiddenExceptions(*hung.front(), finding.incident);
  finding.incident.add_advice(
      in_destroy ? "Wait for every async call, and stop the threads that use the group, before "
                   "destroying it. torch 2.4 can also deadlock there by itself, if a call has only "
                   "just ended: sleep for a moment first, or upgrade."
                 : "Python waits at exit for threads that are not daemons, for child processes "
                   "and for atexit handlers. Stop them, or start them with daemon=True.");
  return finding;
}

}  // namespace hangdog::diagnosis
