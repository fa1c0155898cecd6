#include "server/wording/run.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "common/text/format.h"
#include "common/text/layout.h"
#include "proto/util/run.h"
#include "server/diagnosis/analysis/waits.h"
#include "server/wording/failure.h"

namespace hangdog::wording {
namespace {

// Earlier ones share a line.
constexpr int kAttemptsListed = 5;

std::string OnHost(const std::string& host) {
  return host.empty() ? "" : " on host " + ExcerptText(host);
}

// People count attempts from 1.
int AttemptNumber(const v1::RunAttempt& attempt) { return attempt.restart_count() + 1; }

std::string TimeShares(const v1::RunSummary& summary) {
  return absl::StrFormat("trained for %s of %s, and lost %s to faults",
                         PercentText(summary.training_share()), SecondsText(summary.wall_s()),
                         SecondsText(summary.lost_s()));
}

std::string StepsAndLoss(int64_t steps, double lost_seconds) {
  return absl::StrCat(CountText(steps, "step"), ", ", SecondsText(lost_seconds), " lost: ");
}

// "attempts 1-95: 1200 steps, 9 min lost: rank_crashed (60), mismatch (30), other (5)"
std::string EarlyAttemptsText(const v1::RunSummary& summary, int count) {
  int64_t steps = 0;
  double lost = 0;
  std::map<std::string, int> by_kind;
  for (int i = 0; i < count; ++i) {
    const v1::RunAttempt& attempt = summary.attempts(i);
    steps += attempt.steps();
    lost += attempt.lost_s();
    ++by_kind[attempt.has_incident() ? attempt.incident().kind() : "other"];
  }
  std::vector<std::pair<std::string, int>> kinds(by_kind.begin(), by_kind.end());
  std::ranges::stable_sort(kinds, std::greater(), &std::pair<std::string, int>::second);
  const auto with_count = [](std::string* text, const auto& entry) {
    absl::StrAppend(text, entry.first, " (", entry.second, ")");
  };
  return absl::StrCat("attempts ", AttemptNumber(summary.attempts(0)), "-",
                      AttemptNumber(summary.attempts(count - 1)), ": ", StepsAndLoss(steps, lost),
                      absl::StrJoin(kinds, ", ", with_count));
}

}  // namespace

std::string ProcessCause(const diagnosis::Failure& failure, bool names_host) {
  const diagnosis::Member& member = *failure.member;
  const std::string who = (member.rank == kNoRank ? "a process" : RanksText({member.rank})) +
                          OnHost(names_host ? member.host->host() : "");
  if (failure.exception == nullptr)
    return who + " " + ExitText(failure.process->exit().signal(), 0);
  const std::string place = PlaceText(diagnosis::UserFrame(failure.exception->frames()));
  return absl::StrCat(who, " ",
                      failure.signature != nullptr
                          ? KnownErrorSummary(failure.signature->cause)
                          : "raised " + ExcerptText(failure.exception->type()),
                      place.empty() ? "" : " at ", place);
}

std::string CommandCause(int status, bool never_started, const std::string& host) {
  if (never_started) return "the command could not be started" + OnHost(host);
  return absl::StrCat("the command exited with status ", status, OnHost(host));
}

std::string LostHostCause(const std::string& host) {
  return absl::StrCat("host ", ExcerptText(host), " was lost");
}

std::string NoProgressReason(int attempts, int64_t last_steps) {
  return absl::StrCat(attempts, " attempts in a row got no further (the last made ",
                      last_steps == 0 ? "no step" : CountText(last_steps, "step"), ")");
}

std::string LimitReason(int max_restarts) {
  return absl::StrCat("--restarts ", max_restarts, " is used up");
}

std::string LeftHostReason(const std::string& host) {
  return absl::StrCat("hangdog run has exited", OnHost(host));
}

std::string LostHostReason(const std::string& host, double seconds) {
  return absl::StrCat("host ", ExcerptText(host), " did not come back within ",
                      SecondsText(seconds));
}

std::string RestartingText(int restart_count, int max_restarts, double backoff_seconds,
                           const std::string& cause) {
  return absl::StrCat("restarting the job",
                      backoff_seconds > 0 ? absl::StrFormat(" in %.0f s", backoff_seconds) : "",
                      " (restart ", restart_count, " of ", max_restarts, "), because ", cause);
}

std::string ResumedText(int restart_count, double lost_seconds) {
  return absl::StrCat("training has resumed after restart ", restart_count, ", with ",
                      SecondsText(lost_seconds), " lost");
}

std::string GaveUpText(const std::string& reason, const std::string& cause) {
  return absl::StrCat("gave up on the job, because ", reason, cause.empty() ? "" : ": ", cause);
}

std::string SignalText(const std::string& host) {
  return "the job is not restarted, because it was sent a signal" + OnHost(host);
}

std::string FinishedText(const v1::RunSummary& summary) {
  return absl::StrCat("the job has finished after ",
                      CountText(summary.attempts().rbegin()->restart_count(), "restart"), ": it ",
                      TimeShares(summary));
}

std::string AbandonedNotice(const EndedProcesses& ended) {
  return EndingOutcome(ended, std::nullopt) + ", which waited in an attempt that has failed";
}

std::string RunningHostNotice(const std::string& host) {
  return absl::StrCat("waiting for the command to end", OnHost(host),
                      ", since all hosts restart together");
}

std::string LostHostNotice(const std::string& host, double seconds) {
  return absl::StrCat("waiting up to ", SecondsText(seconds), " for host ", ExcerptText(host),
                      " to come back, since its ranks may still be running");
}

std::string NewcomerNotice(const std::string& lost_host, double seconds) {
  return LostHostNotice(lost_host, seconds) + ". If this is another job, choose another --job";
}

std::string SummaryText(const v1::RunSummary& summary) {
  const int count = summary.attempts_size();
  if (count < 2) return "";
  Lines lines =
      Wrap(absl::StrCat("in ", count, " attempts the job made ", CountText(summary.steps(), "step"),
                        ", ", TimeShares(summary), "."),
           "hangdog: ", "  ");
  const int early = count > kAttemptsListed + 1 ? count - kAttemptsListed : 0;
  const auto add = [&](const std::string& text) { Append(Wrap(text, "  ", "    "), lines); };
  if (early > 0) add(EarlyAttemptsText(summary, early));
  for (int i = early; i < count; ++i) {
    const v1::RunAttempt& attempt = summary.attempts(i);
    const bool finished = i == count - 1 && summary.outcome() == run_state::kFinished;
    add(absl::StrCat("attempt ", AttemptNumber(attempt), ": ",
                     attempt.cause().empty()
                         ? CountText(attempt.steps(), "step") + (finished ? ", finished" : "")
                         : StepsAndLoss(attempt.steps(), attempt.lost_s()) + attempt.cause()));
  }
  return Paragraphs({lines});
}

}  // namespace hangdog::wording
