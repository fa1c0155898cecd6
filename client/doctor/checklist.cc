#include "client/doctor/checklist.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "common/text/format.h"
#include "common/text/layout.h"

namespace hangdog::doctor {
namespace {

std::string PlanText(const Plan& plan) {
  return absl::StrCat("hangdog: checked this machine for ", CountText(plan.ranks, "rank"),
                      plan.ranks == 1 ? " with " : ", each with ",
                      plan.gpus_per_rank == 0 ? "no GPU" : CountText(plan.gpus_per_rank, "GPU"),
                      " and ", CountText(plan.workers, "DataLoader worker"));
}

const char* MarkOf(const Check& check) {
  if (check.problem) return check.failed() ? "FAIL" : "warn";
  return check.skipped ? "--" : "ok";
}

void AppendCheck(const Check& check, Lines& lines) {
  const std::string label = absl::StrFormat("  %-4s  %-14s  ", MarkOf(check), check.topic);
  const std::string indent(label.size(), ' ');
  const auto add = [&](const std::string& text, const std::string& first, const std::string& rest) {
    for (std::string& line : Wrap(text, first, rest)) lines.push_back(std::move(line));
  };
  add(check.summary, label, indent);
  for (const std::string& note : check.notes) add(note, indent, indent);
  if (!check.problem) return;
  for (const std::string& sentence : check.problem->evidence()) add(sentence, indent, indent);
  for (const std::string& fix : check.problem->advice()) add(fix, indent + "-> ", indent + "   ");
}

const char* VerdictText(const std::vector<Check>& checks) {
  if (std::ranges::any_of(checks, &Check::failed)) {
    return "hangdog: this launch cannot work. Fix what is marked FAIL, and check again.";
  }
  if (std::ranges::any_of(checks, [](const Check& check) { return check.problem.has_value(); })) {
    return "hangdog: this launch may work, but look at the warnings first.";
  }
  return "hangdog: found nothing in the way of this launch.";
}

}  // namespace

std::string ChecklistText(const Checklist& checklist) {
  Lines items;
  for (const Check& check : checklist.checks) AppendCheck(check, items);
  Lines verdict = {VerdictText(checklist.checks)};
  if (checklist.plan.guessed) {
    verdict.emplace_back("To check the launch that you have in mind, add --nprocs N --workers W.");
  }
  return Paragraphs({{PlanText(checklist.plan)}, items, verdict});
}

std::string SelfTestText(const std::vector<Check>& checks) {
  Lines items;
  for (const Check& check : checks) AppendCheck(check, items);
  const char* verdict =
      std::ranges::any_of(checks, &Check::failed)
          ? "hangdog: the self-test failed. Fix what is marked FAIL, and run it again."
          : "hangdog: the self-test passed: hangdog caught the hang, so it works with this Python.";
  return Paragraphs({items, {verdict}});
}

}  // namespace hangdog::doctor
