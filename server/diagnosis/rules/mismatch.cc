// Members of a group made conflicting calls at the same number.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "common/text/words.h"
#include "server/diagnosis/analysis/divergence.h"
#include "server/diagnosis/rules/rules.h"
#include "server/wording/mismatch_advice.h"
#include "server/wording/signals.h"
#include "server/wording/wording.h"

namespace hangdog::diagnosis {
namespace {

using membership::Member;

// A rank can return from a few mismatched calls, with garbage, before one hangs or kills it.
constexpr int64_t kMostCallsAstray = 16;

Finding Describe(const Divergence& divergence, std::string_view severity, int undecided) {
  const Side& odd = divergence.sides.front();
  const Side& rest = divergence.sides.back();
  const bool same_operation = odd.front().call->operation() == rest.front().call->operation();
  const auto called = [&](const Side& side) {
    const v1::Call& call = *side.front().call;
    return absl::StrCat(RanksText(RanksOfSide(side)), " called ",
                        same_operation ? CallText(call) : OperationText(call),
                        same_operation && call.inferred() ? " for DDP" : "");
  };
  std::vector<std::vector<int>> sides;
  std::vector<RankRow> rows;
  std::vector<int> returned;
  for (const Side& side : divergence.sides) {
    sides.push_back(RanksOfSide(side));
    for (const auto& [member, group, call] : side) {
      rows.push_back({member->rank, CallText(*call), call->site(), RemarkText(*call)});
      if (call->state() == v1::CALL_STATE_DONE && !member->over()) returned.push_back(member->rank);
    }
  }
  Finding finding =
      NewFinding(kind::kMismatch, severity,
                 absl::StrCat(called(odd), " where ", called(rest), " (collective #",
                              divergence.number, ", ", GroupText(divergence.group()), ")"),
                 Minority(sides, undecided));
  AddRows(rows, finding.incident);
  AddMismatchAdvice(divergence, finding.incident);
  if (divergence.unfinished && !returned.empty()) {
    finding.incident.add_evidence(
        absl::StrCat(Capitalized(RanksDo(returned, "has", "have")),
                     " returned from the call, perhaps with wrong data."));
  }
  return finding;
}

bool OperationsDiffer(const Divergence& divergence) {
  return divergence.sides.front().front().call->operation() !=
         divergence.sides.back().front().call->operation();
}

// gloo aborts or raises when it is sent more than it expects, and its peers then lose it.
const Failure* FailureFrom(const Divergence& divergence, const Look& look) {
  for (const Failure& failure : look.failures) {
    const v1::Group* group = FindGroup(*failure.member, divergence.group());
    if (group == nullptr || group->issued() < divergence.number) continue;
    const bool by_transport = failure.Is(signatures::Cause::kSizeMismatch) ||
                              IsAbort(failure.member->process->exit().signal());
    const bool recent = group->issued() - divergence.number < kMostCallsAstray;
    if (divergence.unfinished || (recent && (by_transport || failure.victim))) return &failure;
  }
  return nullptr;
}

std::vector<const Waiter*> WaitersIn(const Divergence& divergence, const Look& look) {
  std::vector<const Waiter*> waiters;
  for (const Member* member : *divergence.members) {
    for (const Waiter& waiter : look.waits.WaitersOf(member->rank)) waiters.push_back(&waiter);
  }
  return waiters;
}

// `shown` is where the group first went astray, and `stuck` where it came to a halt.
std::optional<Finding> Judge(const Divergence& shown, const Divergence& stuck, const Look& look) {
  const std::vector<const Waiter*> waiters = WaitersIn(stuck, look);
  const bool all_blocked = std::ranges::all_of(
      *stuck.members, [](const Member* member) { return member->gone() || IsBlocked(*member); });

  if (const Failure* failure = FailureFrom(stuck, look)) {
    Finding finding = Describe(shown, severity::kFatal, shown.unknown + shown.late);
    const v1::Exit& exit = failure->member->process->exit();
    finding.incident.add_evidence(absl::StrCat(
        Capitalized(NameOf(*failure->member)), " then died of ",
        failure->exception != nullptr ? ExceptionText(*failure->exception) : exit.signal(), "."));
    finding.fault = FaultOf(*failure->member);
    finding.seconds = failure->seconds_ago;
    finding.hopeless = true;
    // The calls of the ranks that are a moment behind decide who is the minority.
    finding.settling = shown.late > 0 && failure->seconds_ago < 2 * kSettledSeconds;
    return finding;
  }
  if (!stuck.unfinished || waiters.empty()) return std::nullopt;

  // Calls that differ only in detail may yet complete once the late members arrive.
  const bool on_device = stuck.group().on_device();
  const bool certain =
      on_device ? stuck.late == 0 : all_blocked && (stuck.late == 0 || OperationsDiffer(stuck));
  const bool times_out = AnyTimesOut(waiters);
  if (!certain && !AnyHasStalled(waiters, look.options)) return std::nullopt;
  // What a GPU has left unfinished is no proof.
  const bool proof = certain && !times_out && !on_device;
  Finding finding = Describe(shown, proof ? severity::kFatal : severity::kWarning,
                             shown.unknown + (all_blocked ? 0 : shown.late));
  if (times_out) finding.incident.add_evidence("The timeout that the script set is left to fire.");
  finding.hopeless = proof;
  RestOn(waiters, finding);
  return finding;
}

}  // namespace

std::optional<Finding> FindMismatch(const Look& look) {
  std::optional<Finding> warning;
  for (const std::vector<Divergence>& group : look.divergences) {
    const auto unfinished = std::ranges::find_if(group, &Divergence::unfinished);
    const Divergence& stuck = unfinished == group.end() ? group.back() : *unfinished;
    const Divergence& shown = *std::ranges::find_if(group, [&](const Divergence& divergence) {
      return stuck.number - divergence.number < kMostCallsAstray;
    });
    std::optional<Finding> finding = Judge(shown, stuck, look);
    if (finding && finding->fatal()) return finding;
    if (!warning) warning = std::move(finding);
  }
  return warning;
}

std::optional<Finding> FindCorruption(const Look& look) {
  for (const std::vector<Divergence>& group : look.divergences) {
    const Divergence& first = group.front();
    if (first.unfinished || first.late > 0 || first.inferred) continue;
    Finding finding = Describe(first, severity::kWarning, first.unknown);
    const bool seen_to_end = first.sides.front().front().call->state() == v1::CALL_STATE_DONE;
    finding.incident.add_evidence(
        seen_to_end ? "Every rank returned from the call with no error, so its results are corrupt."
                    : "The call may hang, or return corrupt results with no error.");
    finding.fault = absl::StrCat("corruption in ", look.training.id);
    return finding;
  }
  return std::nullopt;
}

}  // namespace hangdog::diagnosis
