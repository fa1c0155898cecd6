// A host with ranks at work no longer reports. Only the link to the coordinator may be cut, so this
// is fatal only once a rank elsewhere has failed for want of a peer.
#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "common/text/words.h"
#include "server/diagnosis/rules/rules.h"
#include "server/wording/memory_figures.h"
#include "server/wording/wording.h"

namespace hangdog::diagnosis {
namespace {

using membership::Member;

// "host node2 (ranks 4-7) has", "hosts node2 and 3 more (ranks 4-19) have"
std::string HostsDo(const std::vector<const Member*>& lost, const char* one, const char* many) {
  std::set<std::string> names;
  for (const Member* member : lost) names.insert(member->host->host());
  const std::string ranks = " (" + NamesOf(lost) + ") ";
  if (names.size() == 1) return absl::StrCat("host ", *names.begin(), ranks, one);
  const std::string others =
      names.size() == 2 ? *names.rbegin() : absl::StrCat(names.size() - 1, " more");
  return absl::StrCat("hosts ", *names.begin(), " and ", others, ranks, many);
}

void AddLastSightings(const std::vector<const Member*>& lost, v1::Incident& incident) {
  std::vector<RankRow> rows;
  rows.reserve(lost.size());
  for (const Member* member : lost) {
    const auto& waits = member->membership->waits();
    rows.push_back({member->rank, "last seen on " + member->host->host(),
                    waits.empty() ? member->process->last_seen() : waits[0].site()});
  }
  AddRows(rows, incident);
  if (!lost.front()->host->interrupted()) AddLastMemoryReport(*lost.front()->host, incident);
}

Finding DescribeFailure(const std::vector<const Member*>& lost, const Failure& failure) {
  const Member& first = *lost.front();
  Finding finding = NewFinding(
      kind::kHostLost, severity::kFatal,
      absl::StrCat(first.host->interrupted() ? HostsDo(lost, "was stopped", "were stopped")
                                             : HostsDo(lost, "fell silent", "fell silent"),
                   ", and then ", NameOf(*failure.member), " failed"),
      RankList(lost));
  finding.incident.add_evidence(
      absl::StrCat("The last report came ", SecondsText(first.silent_seconds), " ago."));
  if (failure.exception != nullptr) {
    finding.incident.add_evidence(absl::StrCat(Capitalized(NameOf(*failure.member)), " ended with ",
                                               ExceptionText(*failure.exception), "."));
  }
  finding.incident.add_advice(
      "Look at that host: its container or machine may have been killed, pre-empted, or cut off "
      "from the network.");
  finding.fault = FaultOf(*failure.member);
  finding.seconds = failure.seconds_ago;
  finding.hopeless = true;
  AddLastSightings(lost, finding.incident);
  return finding;
}

Finding DescribeSilence(const std::vector<const Member*>& lost, const Look& look) {
  const double seconds = lost.front()->silent_seconds;
  Finding finding = NewFinding(
      kind::kHostLost, severity::kWarning,
      absl::StrCat(HostsDo(lost, "has", "have"), " not reported for ", SecondsText(seconds)),
      RankList(lost));
  finding.seconds = seconds;
  AddLastSightings(lost, finding.incident);
  std::vector<const Waiter*> waiters;
  std::vector<const Waiter*> overdue;
  std::vector<int> waiting;
  for (const Waiter& waiter : look.waits.waiters()) {
    if (!IsOverlong(waiter, membership::kLostAfterSeconds / 2, nullptr, look.options)) continue;
    // Only such a wait lets --abort-after end the job.
    if (IsOverlong(waiter, look.options.abort_after, nullptr, look.options)) {
      overdue.push_back(&waiter);
    }
    waiters.push_back(&waiter);
    waiting.push_back(waiter.member->rank);
  }
  RestOn(overdue, finding);
  if (!waiters.empty()) {
    finding.incident.add_evidence(absl::StrCat(Capitalized(RanksDo(waiting, "has", "have")),
                                               " waited ", SecondsText(waiters.front()->seconds()),
                                               " in ", WaitText(*waiters.front()->wait), "."));
    AddWaiterRows(waiters, finding.incident);
  } else if (std::ranges::any_of(look.training.Everyone(), &Member::heard)) {
    finding.incident.add_evidence(
        "No other rank is held up, so its training may be going on unseen.");
  }
  finding.incident.add_advice(
      "Check that the host or its container is up and not paused, that hangdog still runs there, "
      "and that it can reach the coordinator. Silence alone ends nothing.");
  return finding;
}

}  // namespace

std::optional<Finding> FindLostHost(const Look& look) {
  std::vector<const Member*> lost = look.training.Everyone();
  std::erase_if(lost, [](const Member* member) { return !member->lost(); });
  if (lost.empty() || look.training.solo) return std::nullopt;
  std::ranges::stable_sort(lost, std::greater(), &Member::silent_seconds);
  const auto victim = std::ranges::find_if(look.failures, &Failure::victim);
  if (victim != look.failures.end()) return DescribeFailure(lost, *victim);
  const double threshold = std::min(look.options.stall_after, look.options.abort_after);
  if (lost.front()->silent_seconds < std::max(threshold, membership::kLostAfterSeconds)) {
    return std::nullopt;
  }
  return DescribeSilence(lost, look);
}

}  // namespace hangdog::diagnosis
