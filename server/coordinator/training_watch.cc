#include "server/coordinator/training_watch.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "proto/words.h"
#include "server/coordinator/wait_finder.h"
#include "server/diagnosis/ending.h"

namespace hangdog::coordinator {
namespace {

using diagnosis::Finding;
using diagnosis::WaitKey;
using job::Member;
using job::Training;

constexpr absl::Duration kBetweenRevisions = absl::Seconds(10);
// A wait that has cleared may take this many times as long at its site next time, up to a bound.
constexpr double kAllowanceFactor = 2;
constexpr double kLongestAllowanceSeconds = 3600;

// For the peers of a rank that has exited to notice.
constexpr double kEchoSeconds = 2;

// The host of such a rank must stay to hear the verdict, though its own part of the job is over.
bool MayExitMatterElsewhere(const Training& training) {
  const auto just_exited = [](const Member& member) {
    return !member.alive() && member.process->exit().seconds_ago() < kEchoSeconds;
  };
  const auto is_held_up = [](const Member& member) {
    const v1::Membership& membership = *member.membership;
    return member.heard && (membership.has_broken_wait() || !membership.waits().empty());
  };
  return training.SpansHosts() && std::ranges::any_of(training.members, just_exited) &&
         std::ranges::any_of(training.members, is_held_up);
}

bool StillStands(const std::vector<WaitKey>& waits, const Training& training,
                 const std::optional<Finding>& trouble) {
  if (trouble && ShareAWait(waits, trouble->waits)) return true;
  WaitFinder finder(training);
  return std::ranges::any_of(waits, [&](const WaitKey& key) { return finder.HasNotCleared(key); });
}

// Agents' names are never used again, so neither are these.
std::vector<std::string> GroundsOf(const Training& training, const Finding& finding) {
  const std::vector<const Member*> everyone = training.Everyone();
  if (finding.waits.empty() && !everyone.empty()) {
    const job::ProcessKey first = everyone.front()->key();
    return {absl::StrCat(first.host, "/", first.id, " ", finding.incident.kind(), finding.fault)};
  }
  std::vector<std::string> grounds;
  grounds.reserve(finding.waits.size());
  for (const WaitKey& wait : finding.waits) {
    grounds.push_back(
        absl::StrCat(wait.process.host, "/", wait.process.id, "/", wait.membership, "/", wait.id));
  }
  return grounds;
}

Subject SubjectOf(const Training& training, const Finding& finding, const Moment& now) {
  Subject subject{.grounds = GroundsOf(training, finding)};
  for (const Member* member : training.Everyone()) {
    subject.agents.insert(job::AgentOf(*member->host));
    if (member->heard) continue;
    subject.time = std::min(subject.time, now.monotonic - absl::Seconds(member->silent_seconds));
  }
  return subject;
}

}  // namespace

void TrainingWatch::Look(const Training& training, const Moment& now) {
  const auto [trouble, corruption] = Diagnose(training, book_->options);
  exit_may_matter_ = !verdict_ && MayExitMatterElsewhere(training);
  CheckRecovery(training, trouble, now);
  if (trouble && IsNews(*trouble, now)) {
    ReportTrouble(training, *trouble, now);
  } else {
    trouble_.reset();
  }
  if (corruption && !corruption_number_ && !(verdict_ && verdict_->hopeless)) {
    ReportCorruption(training, *corruption, now);
  } else {
    corruption_.reset();
  }
  if (!verdict_) return;
  if (trouble && trouble->fatal() && !trouble_) {
    verdict_->hopeless = verdict_->hopeless || trouble->hopeless;
    verdict_->overdue = verdict_->overdue || trouble->overdue;
  }
  if (verdict_->hopeless && !book_->options.observe_only) EndWhatRemains(training, now);
}

void TrainingWatch::AddStacks(const std::string& host, const v1::StackReply& reply) {
  if (trouble_) trouble_->AddStacks(host, reply);
  if (corruption_) corruption_->AddStacks(host, reply);
}

void TrainingWatch::CheckRecovery(const Training& training, const std::optional<Finding>& trouble,
                                  const Moment& now) {
  if (warning_ && warning_->lasting) {
    if (!trouble || !trouble->lasting) warning_.reset();
    return;
  }
  if (!warning_ || (trouble && trouble->fatal() && trouble->hopeless) ||
      std::ranges::any_of(training.Everyone(), &Member::lost) ||
      StillStands(warning_->waits, training, trouble)) {
    return;
  }
  const double seconds = absl::ToDoubleSeconds(now.monotonic - warning_->began);
  for (const std::string& site : warning_->sites) {
    double& allowance = book_->options.allowances[site];
    allowance = std::max(allowance, std::min(kAllowanceFactor * seconds, kLongestAllowanceSeconds));
  }
  const bool was_lost = book_->outbox.incident(warning_->number).kind() == kind::kHostLost;
  book_->outbox.MarkRecovered(
      warning_->number, (was_lost ? "the host reported again after " : "the job moved on after ") +
                            SecondsText(seconds));
  warning_ = std::exchange(set_aside_, std::nullopt);
}

// A host's silence must not overwrite the account of a hang, as when a hung job is killed.
bool TrainingWatch::IsAnotherMatter(const Finding& finding) const {
  return (book_->outbox.incident(warning_->number).kind() == kind::kHostLost) !=
         (finding.incident.kind() == kind::kHostLost);
}

bool TrainingWatch::IsNews(const Finding& finding, const Moment& now) const {
  if (verdict_ && (verdict_->hopeless || (finding.fatal() && finding.fault == verdict_->fault)))
    return false;
  if (finding.fatal() || !warning_ || IsAnotherMatter(finding)) return true;
  const v1::Incident& told = book_->outbox.incident(warning_->number);
  const bool same = told.kind() == finding.incident.kind() &&
                    std::ranges::equal(told.culprit_ranks(), finding.incident.culprit_ranks());
  return !same && now.monotonic - warning_->revised >= kBetweenRevisions;
}

void TrainingWatch::ReportTrouble(const Training& training, const Finding& finding,
                                  const Moment& now) {
  std::map<std::string, int>& faults = book_->options.told_faults;
  if (const auto told = faults.find(finding.fault); told != faults.end()) {
    verdict_ = {.number = told->second, .fault = finding.fault, .reported = now.monotonic};
    trouble_.reset();
    return;
  }
  if (!trouble_) trouble_.emplace();
  std::optional<v1::Incident> incident = trouble_->Confirm(training, finding, now, book_->outbox);
  if (!incident) return;
  trouble_.reset();

  if (!finding.fatal()) {
    incident->set_outcome("the job is left running");
  } else if (book_->options.observe_only && finding.hopeless) {
    incident->set_outcome("ended nothing, because of --observe-only");
  }
  if (warning_ && IsAnotherMatter(finding)) warning_ = std::exchange(set_aside_, warning_);
  // A warning that turns out worse stays one incident.
  int number = warning_ ? warning_->number : 0;
  if (number == 0 && finding.incident.kind() == kind::kMismatch) {
    number = corruption_number_.value_or(0);
  }
  const Subject subject = SubjectOf(training, finding, now);
  if (number != 0) {
    book_->outbox.Revise(number, *std::move(incident), subject);
  } else {
    number = book_->outbox.Publish(*std::move(incident), now, subject);
  }

  const absl::Time began = now.monotonic - absl::Seconds(finding.seconds);
  if (finding.fatal()) {
    warning_ = set_aside_ = std::nullopt;
    verdict_ = {.number = number, .fault = finding.fault, .reported = now.monotonic};
    if (!finding.waits.empty()) verdict_->hung = began;
    if (!finding.fault.empty()) faults[finding.fault] = number;
    return;
  }
  warning_ = {.number = number,
              .waits = finding.waits,
              .began = began,
              .revised = now.monotonic,
              .lasting = finding.lasting};
  // A wait for a lost host says nothing of how long that line may take.
  if (finding.incident.kind() == kind::kHostLost) return;
  WaitFinder finder(training);
  for (const WaitKey& key : finding.waits) {
    const v1::Wait* wait = finder.Find(key);
    if (wait != nullptr) warning_->sites.insert(diagnosis::SiteKey(wait->site()));
  }
}

void TrainingWatch::ReportCorruption(const Training& training, const Finding& finding,
                                     const Moment& now) {
  if (!corruption_) corruption_.emplace();
  std::optional<v1::Incident> incident =
      corruption_->Confirm(training, finding, now, book_->outbox);
  if (!incident) return;
  corruption_.reset();
  incident->set_outcome("the job is left running");
  corruption_number_ =
      book_->outbox.Publish(*std::move(incident), now, SubjectOf(training, finding, now));
}

void TrainingWatch::EndWhatRemains(const Training& training, const Moment& now) {
  const double seconds_ago = absl::ToDoubleSeconds(now.monotonic - verdict_->reported);
  bool ended = false;
  for (const job::ProcessKey& process :
       diagnosis::ChooseProcessesToEnd(training, seconds_ago, verdict_->overdue)) {
    ended = book_->outbox.End(process) || ended;
  }
  if (!ended || !book_->outbox.incident(verdict_->number).outcome().empty()) return;
  book_->outbox.SetOutcome(
      verdict_->number,
      verdict_->hung
          ? absl::StrCat("stopped the job ",
                         SecondsText(absl::ToDoubleSeconds(now.monotonic - *verdict_->hung)),
                         " after it hung")
          : "stopped what was left of the job");
}

}  // namespace hangdog::coordinator
