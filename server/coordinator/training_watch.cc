#include "server/coordinator/training_watch.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/text/words.h"
#include "server/coordinator/wait_finder.h"
#include "server/diagnosis/ending.h"

namespace hangdog::coordinator {
namespace {

using diagnosis::Finding;
using diagnosis::UserSignals;
using diagnosis::WaitKey;
using membership::Member;
using membership::Training;

constexpr absl::Duration kBetweenRevisions = absl::Seconds(10);
// A wait that has cleared may take this many times as long at its site next time, up to a bound.
constexpr double kAllowanceFactor = 2;
constexpr double kLongestAllowanceSeconds = 3600;

// Most obstacles to an ending clear sooner, and are not worth a line.
constexpr double kSecondsBeforeExplaining = 10;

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
    const membership::ProcessKey first = everyone.front()->key();
    return {absl::StrCat(first.host, "/", first.id, " ", std::string(finding.kind), finding.fault)};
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
    subject.agents.insert(membership::AgentOf(*member->host));
    if (member->heard) continue;
    subject.time = std::min(subject.time, now.monotonic - absl::Seconds(member->silent_seconds));
  }
  return subject;
}

}  // namespace

void TrainingWatch::Look(const Training& training, const Moment& now) {
  const int64_t calls = diagnosis::CountCallsInWholeGroups(training);
  const bool made_calls = calls > std::exchange(calls_, calls);
  const UserSignals signals = interruption_.Look(training, made_calls);
  auto [trouble, corruption] = Diagnose(training, book_->options);
  exit_may_matter_ = !verdict_ && signals == UserSignals::kNone && MayExitMatterElsewhere(training);
  if (signals == UserSignals::kNone) {
    CheckRecovery(training, trouble, now);
  } else if (trouble && !IsNewsAfterSignal(training, *trouble)) {
    trouble.reset();
  }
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
  const Finding* reported = trouble && !trouble_ ? &*trouble : nullptr;
  if (verdict_) CheckVerdict(training, reported, made_calls, now);
  if (!verdict_ && !warning_) return;
  End(training,
      {.finding = reported,
       .reported_seconds_ago =
           verdict_ ? absl::ToDoubleSeconds(now.monotonic - verdict_->reported) : 0,
       .proven = verdict_ && verdict_->hopeless,
       .ranks_chosen = ended_.all_ranks,
       .signals = signals},
      now);
}

void TrainingWatch::AddStacks(const std::string& host, const v1::StackReply& reply) {
  if (trouble_) trouble_->AddStacks(host, reply);
  if (corruption_) corruption_->AddStacks(host, reply);
}

void TrainingWatch::CheckRecovery(const Training& training, const std::optional<Finding>& trouble,
                                  const Moment& now) {
  if (warning_ && warning_->lasting) {
    if (!trouble || !trouble->permanent) warning_.reset();
    return;
  }
  if (!warning_ || (trouble && trouble->fatal && trouble->proven_dead) ||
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

void TrainingWatch::CheckVerdict(const Training& training, const Finding* reported, bool made_calls,
                                 const Moment& now) {
  const bool hopeless = reported != nullptr && reported->fatal && reported->proven_dead;
  verdict_->hopeless = verdict_->hopeless || hopeless;
  verdict_->was_caught =
      verdict_->was_caught || std::ranges::any_of(training.members, diagnosis::IsRecovering);
  // Ranks that have yet to miss the lost one make calls too.
  const bool trains_on =
      made_calls && !hopeless &&
      (verdict_->was_caught || std::ranges::none_of(training.Everyone(), &Member::gone));
  if (ended_.all_ranks || (!trains_on && !diagnosis::HasRegrouped(training))) return;
  verdict_->hopeless = false;
  // The same death can be the verdict of the training that it broke, and of the next.
  if (book_->outbox.incident(verdict_->number).recovered()) return;
  book_->outbox.MarkRecovered(
      verdict_->number, "the job moved on after " +
                            SecondsText(absl::ToDoubleSeconds(now.monotonic - verdict_->reported)));
}

// A host's silence must not overwrite the account of a hang, as when a hung job is killed.
bool TrainingWatch::IsAnotherMatter(const Finding& finding) const {
  return (book_->outbox.incident(warning_->number).kind() == kind::kHostLost) !=
         (finding.kind == kind::kHostLost);
}

bool TrainingWatch::IsNews(const Finding& finding, const Moment& now) const {
  if (verdict_ && (verdict_->hopeless || (finding.fatal && finding.fault == verdict_->fault)))
    return false;
  // A replacement is expected to be late.
  if (verdict_ && !finding.fatal && finding.kind == kind::kRendezvous) return false;
  if (finding.fatal || !warning_ || IsAnotherMatter(finding)) return true;
  const v1::Incident& told = book_->outbox.incident(warning_->number);
  const bool same =
      told.kind() == finding.kind && std::ranges::equal(told.culprit_ranks(), finding.culprits);
  return !same && now.monotonic - warning_->revised >= kBetweenRevisions;
}

void TrainingWatch::ReportTrouble(const Training& training, const Finding& finding,
                                  const Moment& now) {
  std::map<std::string, int>& faults = book_->options.reported_faults;
  if (const auto told = faults.find(finding.fault); told != faults.end()) {
    verdict_ = {.number = told->second, .fault = finding.fault, .reported = now.monotonic};
    trouble_.reset();
    return;
  }
  if (!trouble_) trouble_.emplace();
  std::optional<v1::Incident> incident = trouble_->Confirm(training, finding, now, book_->outbox);
  if (!incident) return;
  trouble_.reset();

  if (!finding.fatal) {
    incident->set_outcome("the job is left running");
  } else if (book_->options.observe_only && finding.proven_dead) {
    incident->set_outcome("ended nothing, because of --observe-only");
  }
  if (warning_ && IsAnotherMatter(finding)) warning_ = std::exchange(set_aside_, warning_);
  // A warning that turns out worse stays one incident.
  int number = warning_ ? warning_->number : 0;
  if (number == 0 && finding.kind == kind::kMismatch) {
    number = corruption_number_.value_or(0);
  }
  const Subject subject = SubjectOf(training, finding, now);
  if (number != 0) {
    book_->outbox.Revise(number, *std::move(incident), subject);
  } else {
    number = book_->outbox.Publish(*std::move(incident), now, subject);
  }

  const absl::Time began = now.monotonic - absl::Seconds(finding.seconds);
  if (finding.fatal) {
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
              .lasting = finding.permanent};
  // A wait for a lost host says nothing of how long that line may take.
  if (finding.kind == kind::kHostLost) return;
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

void TrainingWatch::End(const Training& training, const diagnosis::IncidentStatus& standing,
                        const Moment& now) {
  Outbox& outbox = book_->outbox;
  const diagnosis::Ending ending = ChooseEnding(training, book_->options, standing);
  for (const membership::ProcessKey& orphan : ending.orphans) outbox.End(orphan);
  bool ended = false;
  for (const Member* rank : ending.ranks) {
    if (!outbox.End(rank->key())) continue;
    ended = true;
    ended_.all_ranks = ended_.all_ranks || !ending.crashed_only;
    if (rank->rank != kNoRank) ended_.ranks.push_back(rank->rank);
  }
  for (const Member* launcher : ending.launchers) {
    if (!outbox.End(launcher->key())) continue;
    ended = true;
    ended_.launcher_pids.push_back(launcher->process->pid());
  }
  const int number = warning_ ? warning_->number : verdict_->number;
  const bool is_worth_saying = standing.reported_seconds_ago >= kSecondsBeforeExplaining ||
                               standing.signals != UserSignals::kNone;
  if (ended) {
    outbox.SetOutcome(number, DescribeEnded(now));
  } else if (standing.proven && is_worth_saying && ending.obstacle &&
             outbox.incident(number).outcome().empty()) {
    outbox.SetOutcome(
        number, "has ended nothing so far, because " + wording::ObstacleText(*ending.obstacle));
  }
}

std::string TrainingWatch::DescribeEnded(const Moment& now) const {
  std::vector<std::string> parts;
  if (!ended_.ranks.empty()) parts.push_back(RanksText(ended_.ranks));
  if (!ended_.launcher_pids.empty()) {
    parts.push_back(
        absl::StrCat("the launcher (pid ", absl::StrJoin(ended_.launcher_pids, ", "), ")"));
  }
  const std::string what =
      parts.empty() ? "what was left of the job" : absl::StrJoin(parts, " and ");
  if (!verdict_ || !verdict_->hung) return "ended " + what;
  return absl::StrCat("stopped the job ",
                      SecondsText(absl::ToDoubleSeconds(now.monotonic - *verdict_->hung)),
                      " after it hung, by ending ", what);
}

}  // namespace hangdog::coordinator
