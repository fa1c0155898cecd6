#include "server/diagnosis/diagnose.h"

#include <algorithm>
#include <array>
#include <span>

#include "absl/strings/str_cat.h"
#include "server/diagnosis/ending.h"
#include "server/diagnosis/rules/rules.h"

namespace hangdog::diagnosis {
namespace {

// Causes come before their effects.
constexpr std::array kRules = {FindRefusal,       FindGpuFault,           FindRendezvousFault,
                               FindGroupMismatch, FindMismatch,           FindCrash,
                               FindExit,          FindDeadlock,           FindLostBatch,
                               FindStuckRank,     FindUnexplainedFailure, FindStalledCollective,
                               FindHangAtEnd};

// The other rules would take a silent host's last report for the present.
constexpr std::array kRulesWithLostHost = {FindRefusal, FindGpuFault, FindCrash, FindLostHost};

std::span<Rule* const> RulesFor(const membership::Training& training) {
  if (std::ranges::any_of(training.Everyone(), &membership::Member::lost))
    return kRulesWithLostHost;
  return kRules;
}

std::optional<Finding> FirstFinding(const Look& look) {
  if (look.training.ambiguous) return FindCrash(look);
  std::optional<Finding> warning;
  std::optional<Finding> survived;
  for (Rule* rule : RulesFor(look.training)) {
    std::optional<Finding> finding = rule(look);
    if (!finding) continue;
    // Ranks that can do without a lost one may yet have troubles of their own.
    const bool old_news = !finding->hopeless && look.options.told_faults.contains(finding->fault);
    if (finding->fatal() && !old_news) return finding;
    std::optional<Finding>& kept = finding->fatal() ? survived : warning;
    if (!kept) kept = std::move(finding);
  }
  return warning ? warning : survived;
}

// A host whose rank ended before it had joined can be started again, and a new process take over.
bool MayBeReplaced(const membership::Training& training) {
  const auto ended_early = [](const membership::Member& m) { return m.over() && !HasJoined(m); };
  return training.SpansHosts() && std::ranges::any_of(training.members, ended_early);
}

// For how long the finding has held ranks up.
double StalledSeconds(const Look& look, const Finding& finding) {
  if (!finding.waits.empty()) return finding.seconds;
  double seconds = 0;
  if (finding.incident.kind() == kind::kHostLost) return seconds;
  for (const Waiter& waiter : look.waits.waiters()) seconds = std::max(seconds, waiter.seconds());
  return seconds;
}

}  // namespace

Diagnosis Diagnose(const membership::Training& training, const Options& options) {
  const WaitGraph waits(training);
  const std::vector<Failure> failures = ListFailures(training);
  const std::vector<std::vector<Divergence>> divergences = FindDivergences(training);
  const Look look{training, options, waits, failures, divergences};
  Diagnosis diagnosis{.trouble = FirstFinding(look)};
  if (std::optional<Finding>& trouble = diagnosis.trouble) {
    if (MayBeReplaced(training)) trouble->hopeless = false;
    EnforceAbortAfter(training, options, StalledSeconds(look, *trouble), *trouble);
  }
  const bool out_of_step =
      diagnosis.trouble && diagnosis.trouble->incident.kind() == kind::kMismatch;
  if (!training.ambiguous && !out_of_step) diagnosis.corruption = FindCorruption(look);
  return diagnosis;
}

}  // namespace hangdog::diagnosis
