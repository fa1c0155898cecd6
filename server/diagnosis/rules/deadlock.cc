// A cycle of waits.
#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/text/words.h"
#include "server/diagnosis/analysis/knot.h"
#include "server/diagnosis/rules/rules.h"
#include "server/wording/wording.h"

namespace hangdog::diagnosis {
namespace {

using membership::Member;
std::vector<int> RanksOfWaiters(const std::vector<const Waiter*>& waiters) {
  std::set<int> ranks;
  for (const Waiter* waiter : waiters) ranks.insert(waiter->member->rank);
  return {ranks.begin(), ranks.end()};
}

std::string CycleText(const std::vector<const Waiter*>& cycle, const Knot& knot) {
  constexpr size_t kMostSteps = 6;
  std::vector<std::string> steps;
  for (const Waiter* waiter : cycle) {
    if (steps.size() == kMostSteps) {
      steps.emplace_back("and so on");
      break;
    }
    steps.push_back(absl::StrCat(NameOf(*waiter->member), " waits in ", WaitText(*waiter->wait),
                                 " for ", RanksText(RanksOfWaiters(knot.HoldersOf(*waiter)))));
  }
  return Capitalized(absl::StrJoin(steps, "; ")) + ".";
}

// A new_group is a call of all ranks, so to make another in its place is a mismatch.
std::optional<Finding> DescribeSkippedGroup(const std::vector<const Waiter*>& cycle,
                                            std::string_view severity, const Look& look) {
  const auto making = std::ranges::find_if(
      cycle, [](const Waiter* waiter) { return waiter->wait->request().number() > 0; });
  if (making == cycle.end()) return std::nullopt;
  std::vector<int> made;
  std::vector<int> skipped;
  for (const Member& member : look.training.members) {
    const bool has = member.membership->request_count() >= (*making)->wait->request().number();
    (has ? made : skipped).push_back(member.rank);
  }
  std::vector<int> culprits;
  if (made.size() != skipped.size()) culprits = made.size() < skipped.size() ? made : skipped;
  Finding finding = NewFinding(
      kind::kMismatch, severity,
      absl::StrCat(RanksText(made), " called new_group, and ", RanksText(skipped), " did not"),
      culprits);
  AddLocation((*making)->wait->site(), finding.incident);
  finding.incident.add_advice(
      "Every rank must call new_group for every group, in the same order, even for a group that it "
      "is not in.");
  return finding;
}

Finding DescribeCycle(const std::vector<const Waiter*>& cycle, std::string_view severity) {
  const std::vector<int> ranks = RanksOfWaiters(cycle);
  Finding finding =
      NewFinding(kind::kDeadlock, severity,
                 RanksText(ranks) + (severity == severity::kFatal ? " wait" : " seem to wait") +
                     " for each other",
                 ranks);
  const auto is_message = [](const Waiter* waiter) { return IsMessage(waiter->wait->call()); };
  finding.incident.add_advice(
      std::ranges::any_of(cycle, is_message)
          ? "Each send needs one recv, with the same tag, and waits for it. Check their counts and "
            "tags. If they agree, let one side receive first, or use isend and irecv."
          : "Ranks that share several groups must use them in the same order. Reorder the calls, "
            "or start them all with async_op=True before waiting for any.");
  return finding;
}

// Nothing tells a rank that has finished from one that should have sent.
void AddLostSenders(const std::vector<const Waiter*>& cycle, const Look& look,
                    v1::Incident& incident) {
  std::set<const Hold*> seen;
  for (const Waiter* waiter : cycle) {
    if (!seen.insert(waiter->hold).second) continue;
    std::vector<int> gone = waiter->hold->needs();
    std::erase_if(gone, [&](int rank) { return !look.training.Find(rank)->gone(); });
    if (gone.empty()) continue;
    incident.add_evidence(absl::StrCat(Capitalized(RanksText(gone)), " could have sent to ",
                                       NameOf(*waiter->member), ", but left."));
  }
}

Finding Describe(const Knot& knot, std::string_view severity, const Look& look) {
  std::vector<const Waiter*> cycle;
  std::vector<const Waiter*> bystanders;
  const std::vector<bool> on_cycle = OnFirstCycle(knot);
  for (size_t i = 0; i < on_cycle.size(); ++i) {
    (on_cycle[i] ? cycle : bystanders).push_back(knot.waiters[i]);
  }
  std::optional<Finding> skipped = DescribeSkippedGroup(cycle, severity, look);
  Finding finding = skipped ? *std::move(skipped) : DescribeCycle(cycle, severity);
  AddWaiterRows(cycle, finding.incident);
  AddWaiterRows(bystanders, finding.incident);
  finding.incident.add_evidence(CycleText(cycle, knot));
  if (!bystanders.empty() && finding.incident.kind() == kind::kDeadlock) {
    finding.incident.add_evidence(Capitalized(RanksDo(
        RanksOfWaiters(bystanders), "is only held up by them.", "are only held up by them.")));
  }
  AddLostSenders(cycle, look, finding.incident);
  for (const Waiter* waiter : cycle) AddHiddenExceptions(*waiter->member, finding.incident);
  RestOn(cycle, finding);
  return finding;
}

}  // namespace

std::optional<Finding> FindDeadlock(const Look& look) {
  if (const Knot knot = FindKnot(Standard::kProof, look); !knot.waiters.empty()) {
    Finding finding = Describe(knot, severity::kFatal, look);
    finding.hopeless = true;
    return finding;
  }
  // A frozen rank is a likelier cause than a cycle that may not be one.
  if (std::ranges::any_of(look.training.members, &Member::frozen)) return std::nullopt;
  const Knot knot = FindKnot(Standard::kSuspicion, look);
  const auto overlong = [&](const Waiter* waiter) {
    const Member* awaited = knot.HoldersOf(*waiter).front()->member;
    return IsOverlong(*waiter, look.options.stall_after, awaited, look.options);
  };
  if (std::ranges::none_of(knot.waiters, overlong)) return std::nullopt;
  Finding finding = Describe(knot, severity::kWarning, look);
  finding.incident.set_likely(true);
  if (!knot.waiters.front()->on_stream) {
    finding.incident.add_evidence(
        "Another thread or a timeout could still end one of these waits.");
  }
  return finding;
}

}  // namespace hangdog::diagnosis
