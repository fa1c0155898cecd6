#include <algorithm>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "client/doctor/self_test.h"
#include "common/text/format.h"
#include "proto/util/vocabulary.h"

namespace hangdog::doctor {
namespace {

constexpr char kVerdict[] = "Verdict";
constexpr char kStacks[] = "Stacks";
constexpr char kEnding[] = "Ending";
// Of self_test.py.
constexpr char kPlantedFunction[] = "hang_on_purpose";
constexpr int kRanks = 2;
// What `hangdog run` exits with once it has ended a job.
constexpr int kEndedByHangdog = 124;
constexpr char kTryAgain[] =
    "Run this again while the machine is quiet. If it fails again, install hangdog anew, and check "
    "that no virus scanner blocks it.";

// It quotes hangdog's own notices, or else the job's last line.
Check Failure(const char* topic, std::string summary, const SelfTestFacts& facts,
              const char* advice) {
  const std::vector<std::string> lines =
      absl::StrSplit(facts.result.err, absl::ByAnyChar("\r\n"), absl::SkipWhitespace());
  std::vector<std::string> quotes;
  for (const std::string& line : lines) {
    if (line.starts_with("hangdog: ") && std::ranges::count(quotes, line) == 0) {
      quotes.push_back(line);
    }
  }
  if (quotes.empty() && !lines.empty()) quotes.push_back(lines.back());
  for (std::string& quote : quotes) quote = "The job printed: " + ExcerptText(quote);
  return Check::Problem(topic, kind::kLaunchFailed, /*fatal=*/true, std::move(summary), quotes,
                        {advice});
}

Check CheckJob(const SelfTestFacts& facts) {
  if (facts.unwatched) {
    return Failure(
        topic::kTestJob, "hangdog could not get into this Python", facts,
        "It needs Python 3.8 or later, and one that reads PYTHONPATH. An embedded "
        "Python with a ._pth file does not, nor does one that is started with -I or -E.");
  }
  if (facts.hanging) {
    return {.topic = topic::kTestJob,
            .summary = "two ranks met, added up their numbers, and then hung on purpose"};
  }
  if (!facts.incident) {
    return Failure(topic::kTestJob, "the two ranks did not get as far as the planted hang", facts,
                   "Run hangdog doctor --nprocs 2 --gpus-per-rank 0 to look for the reason.");
  }
  // hangdog has explained this failure, as it would a real job's.
  v1::Incident incident = *facts.incident;
  incident.set_severity(severity::kFatal);
  incident.set_summary("before the planted hang, " + incident.summary());
  return Check::Problem(topic::kTestJob, std::move(incident));
}

bool IsPlanted(const v1::Frame& frame) {
  return frame.function() == kPlantedFunction && frame.line() > 0;
}

Check CheckVerdict(const SelfTestFacts& facts) {
  if (!facts.incident) return Failure(kVerdict, "hangdog did not see the hang", facts, kTryAgain);
  const v1::Incident& incident = *facts.incident;
  if (incident.kind() != kind::kDeadlock || incident.severity() != severity::kFatal ||
      incident.culprit_ranks_size() != kRanks ||
      std::ranges::count_if(incident.locations(), IsPlanted) != kRanks) {
    return Failure(kVerdict, "hangdog did not find the right cause and lines", facts, kTryAgain);
  }
  return {.topic = kVerdict,
          .summary = "hangdog named the cause, both ranks and the line of each",
          .notes = {absl::StrCat("It said: ", ExcerptText(incident.summary()), ".")}};
}

bool HasPlantedStack(const v1::ProcessStacks& process) {
  const bool taken =
      process.source() == stack_source::kAttached || process.source() == stack_source::kOwnDump;
  return taken && std::ranges::any_of(process.threads(), [](const v1::ThreadStack& thread) {
           return std::ranges::any_of(thread.frames(), IsPlanted);
         });
}

Check CheckStacks(const v1::Incident& incident) {
  if (std::ranges::count_if(incident.processes(), HasPlantedStack) != kRanks) {
    return Check::Problem(kStacks, kind::kLaunchFailed, /*fatal=*/false,
                          "hangdog could not take the stacks of both ranks",
                          {"Reports will name the line of each call, but not what led to it."},
                          {"Install py-spy beside hangdog: pip install py-spy"});
  }
  Check check = {.topic = kStacks, .summary = "it saved the stack of each rank"};
  const auto own = std::ranges::find(incident.processes(), std::string_view(stack_source::kOwnDump),
                                     &v1::ProcessStacks::source);
  if (own != incident.processes().end()) {
    check.notes.push_back(
        absl::StrCat("The ranks wrote their own, since they could not be read "
                     "from outside: ",
                     ExcerptText(own->source_note()), "."));
  }
  return check;
}

Check CheckEnding(const SelfTestFacts& facts) {
  if (facts.gave_up || facts.result.timed_out || facts.result.exit.code != kEndedByHangdog) {
    return Failure(kEnding, "hangdog did not end the hung job", facts, kTryAgain);
  }
  return {.topic = kEnding, .summary = "it " + ExcerptText(facts.incident->outcome())};
}

}  // namespace

std::vector<Check> JudgeSelfTest(const SelfTestFacts& facts) {
  std::vector<Check> checks = {CheckJob(facts)};
  if (!checks.back().failed()) checks.push_back(CheckVerdict(facts));
  if (checks.back().failed()) return checks;
  checks.push_back(CheckStacks(*facts.incident));
  checks.push_back(CheckEnding(facts));
  return checks;
}

}  // namespace hangdog::doctor
