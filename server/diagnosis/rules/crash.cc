// A process failed of its own fault.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "common/text/words.h"
#include "server/diagnosis/rules/rules.h"
#include "server/wording/crash_report.h"
#include "server/wording/wording.h"

namespace hangdog::diagnosis {
namespace {

using membership::Member;

// The agent has this long to count the GPUs.
constexpr double kLongestGpuCount = 25;
// A process that has raised is on its way out for this long.
constexpr double kUsualExitSeconds = 1;

bool AreAlike(const Failure& a, const Failure& b) {
  if (a.exception == nullptr || b.exception == nullptr) {
    return a.exception == b.exception &&
           a.member->process->exit().signal() == b.member->process->exit().signal();
  }
  return a.exception->type() == b.exception->type() && a.signature == b.signature &&
         SiteKey(UserFrame(a.exception->frames())) == SiteKey(UserFrame(b.exception->frames()));
}

// A plain script's own traceback says enough, and a launcher's only repeats its child's.
bool IsNewsOfSolo(const Failure& failure, const Finding& finding) {
  const auto failed = [](const v1::Process* child) {
    return child->ending().has_exception() || !child->exit().signal().empty();
  };
  const std::string& kind = finding.incident.kind();
  return kind != kind::kRankCrashed && kind != kind::kRendezvous && kind != kind::kMismatch &&
         std::ranges::none_of(failure.member->children, failed);
}

std::vector<const Waiter*> WaitersForTheLost(const Look& look) {
  const membership::Training& training = look.training;
  if (training.ambiguous) return {};
  const bool lost_before_joining = training.launch_size == training.world_size &&
                                   std::ranges::any_of(training.outsiders, &Member::over);
  const auto is_over = [&](int rank) {
    const Member* peer = training.Find(rank);
    return peer != nullptr && peer->over();
  };
  Memo<Party, bool> has_lost;
  std::vector<const Waiter*> waiters;
  for (const Waiter& waiter : look.waits.waiters()) {
    const Party& party = waiter.hold->party();
    if ((lost_before_joining && waiter.wait->kind() == v1::WAIT_KIND_JOIN) ||
        has_lost.Of(party, [&] { return std::ranges::any_of(party, is_over); })) {
      waiters.push_back(&waiter);
    }
  }
  return waiters;
}

}  // namespace

std::optional<Finding> FindCrash(const Look& look) {
  const auto first = std::ranges::find(look.failures, false, &Failure::victim);
  if (first == look.failures.end()) return std::nullopt;
  std::vector<const Member*> alike;
  std::vector<int> victims;
  for (const Failure& failure : look.failures) {
    if (AreAlike(*first, failure)) alike.push_back(failure.member);
    if (failure.victim && failure.member->rank != kNoRank) victims.push_back(failure.member->rank);
  }
  Finding finding = DescribeCrash(*first, alike, look);
  if (look.training.solo && !IsNewsOfSolo(*first, finding)) return std::nullopt;

  const Member& member = *first->member;
  v1::Incident& incident = finding.incident;
  if (member.alive() && member.activity().idle_seconds() >= kUsualExitSeconds) {
    incident.add_evidence(Capitalized(NameOf(member)) +
                          " cannot exit, so this error may not have been printed: a thread, a "
                          "child process or an exit handler holds it.");
  }
  const std::vector<const Waiter*> waiters = WaitersForTheLost(look);
  AddWaiterRows(waiters, incident);
  if (!victims.empty()) {
    incident.add_evidence(
        absl::StrCat(Capitalized(RanksText(victims)), " failed only as a result."));
  }
  finding.fault = FaultOf(member);
  finding.seconds = first->seconds_ago;
  const std::vector<const Member*> everyone = look.training.Everyone();
  finding.hopeless = !look.training.solo && (!waiters.empty() || !victims.empty() ||
                                             std::ranges::all_of(everyone, &Member::over));
  const bool awaits_count = first->exception != nullptr && first->exception->has_device() &&
                            !first->exception->device().has_gpus();
  finding.settling = first->seconds_ago < (awaits_count ? kLongestGpuCount : 0) ||
                     (member.alive() && first->seconds_ago < 2 * kUsualExitSeconds &&
                      member.activity().idle_seconds() < kUsualExitSeconds);
  return finding;
}

}  // namespace hangdog::diagnosis
