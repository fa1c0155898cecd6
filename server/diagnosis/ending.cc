#include "server/diagnosis/ending.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "common/text/words.h"
#include "server/diagnosis/analysis/failures.h"
#include "server/diagnosis/analysis/recovery.h"
#include "server/diagnosis/analysis/waits.h"
#include "server/wording/wording.h"

namespace hangdog::diagnosis {
namespace {

using membership::Member;
using Members = std::vector<const Member*>;

// A process that is in no wait may only be pausing, until it has been idle this long.
constexpr double kIdleSeconds = 5;
// A save goes on after a pause between two files.
constexpr double kLongestPauseInSave = 10;
// A thread that does a little every few seconds cannot hold up the ending for longer.
constexpr double kLongestWaitForThreads = 30;
// For a wait to fail, once the sockets of the rank that it needs have closed.
constexpr double kSecondsToSeeDeath = 2;
// For a launcher to notice that it has lost a child, and to start another.
constexpr double kSecondsToReplace = 10;

bool IsAlive(const v1::Process* process) { return !process->has_exit(); }

bool HasSavedWithin(const Member& member, double seconds) {
  const v1::Activity& activity = member.activity();
  return activity.has_saving_seconds_ago() && activity.saving_seconds_ago() < seconds;
}

// A save that ended before the rank blocked is over.
bool IsSaving(const Member& member) {
  double seconds = kLongestPauseInSave;
  for (const v1::Wait& wait : member.membership->waits()) {
    if (member.activity().has_background_thread()) break;
    seconds = std::min(seconds, std::max(wait.seconds() - kQuietSeconds, kQuietSeconds));
  }
  return HasSavedWithin(member, seconds);
}

bool IsInExpectedBlock(const Member& member) {
  return member.alive() && LessExpected(0, *member.process) < 0;
}

bool WaitsToJoin(const Member& member) { return member.membership->phase() == v1::PHASE_JOINING; }

// A rank that has left in good order has its own work to do.
bool IsLeftOver(const Member& member, bool overdue) {
  return member.alive() && member.current() && !member.process->interactive() &&
         (member.membership->phase() != v1::PHASE_LEFT || member.over() ||
          (overdue && member.process->has_ending()));
}

// The ranks whose end a finding rests on.
struct Deaths {
  bool any = false;
  // Since the first ended.
  double seconds_ago = 0;
  // One may yet close its sockets, or has only just.
  bool unseen = false;
  // torch's launchers replace no single child, and one that returned has given no cause to.
  bool replaceable = false;
  // A launcher of the user's own has just collected one.
  bool being_replaced = false;
};

Deaths SurveyDeaths(const Members& members, const Standing& standing) {
  Deaths deaths;
  if (standing.finding == nullptr || !standing.finding->waits.empty()) return deaths;
  const auto holds_sockets = [](const v1::Process* process) {
    return IsAlive(process) || process->exit().seconds_ago() < kSecondsToSeeDeath;
  };
  for (const Member* member : members) {
    if (!member->over()) continue;
    const v1::Process& process = *member->process;
    const v1::LaunchSlot& slot = process.slot();
    deaths.any = true;
    deaths.seconds_ago = std::max(deaths.seconds_ago, SecondsSinceEnd(process));
    // A forked worker has copies of them.
    deaths.unseen |= member->arrived() && (holds_sockets(&process) ||
                                           std::ranges::any_of(member->workers, holds_sockets));
    deaths.replaceable |=
        !slot.by_torch() || !process.exit().has_code() || process.exit().code() != 0;
    deaths.being_replaced |=
        !slot.by_torch() && slot.collected() && process.exit().seconds_ago() < kSecondsToReplace;
  }
  return deaths;
}

// What keeps a proven training from being ended, worded to follow the rank's name; null if nothing.
const char* ObstacleIn(const Member& member, const Deaths& deaths, const Standing& standing) {
  static constexpr char kWorks[] = "is still at work";
  static constexpr char kRecovers[] = "may be recovering";
  const v1::Membership& membership = *member.membership;
  const bool stays_idle = ProvenIdleSeconds(member) >= kIdleSeconds;
  if (member.over() || member.process->has_ending()) {
    if (!member.over()) return stays_idle ? nullptr : kWorks;
    // Where not all work can be measured, one whose code has raised is taken at its word.
    const bool only_polls = standing.reported_seconds_ago >= kLongestWaitForThreads &&
                            member.activity().network_idle_seconds() >= kIdleSeconds;
    const double pause = only_polls ? kQuietSeconds : kIdleSeconds;
    return member.activity().idle_seconds() >= pause ? nullptr : kWorks;
  }
  if (std::ranges::any_of(membership.waits(), HasShortTimeout)) return "has a timeout to come";
  const bool blocked = IsBlocked(member);
  if (IsRecovering(member) && (!blocked || deaths.any)) return kRecovers;
  if (WaitsToJoin(member) &&
      (membership.number() > 1 ? deaths.replaceable : deaths.being_replaced)) {
    return "may be waiting for a replacement";
  }
  if (blocked) {
    const bool thread_may_work = member.activity().has_background_thread() && !stays_idle &&
                                 standing.reported_seconds_ago < kLongestWaitForThreads;
    return member.activity().idle_seconds() < kQuietSeconds || thread_may_work ? kWorks : nullptr;
  }
  if (IsInExpectedBlock(member)) return "is in hangdog.expect";
  if (!stays_idle || standing.reported_seconds_ago < kIdleSeconds) return kWorks;
  // An error that C++ code raises, as in DDP's backward, can be caught without a trace.
  const bool ran_since =
      deaths.any && !deaths.unseen && ProvenIdleSeconds(member) < deaths.seconds_ago + 1;
  return ran_since && member.arrived() && membership.stream_waits().empty() ? kRecovers : nullptr;
}

// Ranks that wait for a crashed one get an error once it has gone, and may well catch that.
void ChooseProvenRanks(const Members& members, const Standing& standing, Ending& ending) {
  const Deaths deaths = SurveyDeaths(members, standing);
  Members alive = members;
  std::erase_if(alive, [](const Member* member) { return !member->alive(); });
  for (const Member* member : alive) {
    if (const char* obstacle = ObstacleIn(*member, deaths, standing)) {
      ending.obstacle = absl::StrCat(NameOf(*member), " ", obstacle);
      return;
    }
  }
  ending.crashed_only = deaths.unseen;
  for (const Member* member : alive) {
    if (IsLeftOver(*member, false) && (member->over() || !deaths.unseen)) {
      ending.ranks.push_back(member);
    }
  }
}

// After a second signal: those that the incident shows to be stuck, if no rank handles the signal.
void ChooseStuckRanks(const Members& members, const Finding& finding, Ending& ending) {
  absl::flat_hash_set<membership::ProcessKey> shown;
  for (const WaitKey& wait : finding.waits) shown.insert(wait.process);
  for (const Suspect& suspect : finding.suspects) shown.insert(suspect.process);
  for (const Member* member : members) {
    if (!member->alive()) continue;
    // Python runs no handler while native code holds the GIL.
    const v1::Activity& activity = member->activity();
    if (activity.idle_seconds() < kQuietSeconds && !activity.gil_held()) {
      ending = {.obstacle = NameOf(*member) + " is still at work"};
      return;
    }
    const bool stuck = shown.contains(member->key()) ||
                       (finding.hopeless && (member->over() || IsBlocked(*member)));
    if (stuck && IsLeftOver(*member, true)) ending.ranks.push_back(member);
  }
}

bool IsBlockedLauncher(const Member& launcher, const Members& ranks, double seconds_ago) {
  const auto just_ended = [](const v1::Process* child) {
    return IsAlive(child) || child->exit().seconds_ago() < kSecondsToReplace;
  };
  // One that has collected a child has noticed, and one that has polled before may do so again.
  const auto is_minded = [](const Member* rank) {
    const v1::LaunchSlot& slot = rank->process->slot();
    return slot.collected() || (!slot.by_torch() && slot.size() > 0);
  };
  return launcher.heard && launcher.alive() && !launcher.process->interactive() &&
         !launcher.activity().in_debugger() && !IsInExpectedBlock(launcher) &&
         !HasSavedWithin(launcher, kLongestPauseInSave) &&
         std::min(seconds_ago, ProvenIdleSeconds(launcher)) >= kIdleSeconds &&
         std::ranges::none_of(launcher.children, just_ended) &&
         (launcher.process->has_ending() || std::ranges::none_of(ranks, is_minded));
}

void ChooseWhatRemains(const membership::Training& training, const Members& members,
                       const Standing& standing, Ending& ending) {
  for (const Member& launcher : training.launchers) {
    if (IsBlockedLauncher(launcher, members, standing.reported_seconds_ago)) {
      ending.launchers.push_back(&launcher);
    }
  }
  const bool ends_others = !ending.ranks.empty() || !ending.launchers.empty();
  for (const Member* member : members) {
    if (member->alive()) continue;
    if (ends_others) ending.orphans.push_back(member->key());
    // A DataLoader's workers notice the loss of their owner by themselves, if they are not stuck.
    if (member->process->exit().seconds_ago() < kIdleSeconds) continue;
    for (const v1::Process* worker : member->workers) {
      if (IsAlive(worker)) ending.orphans.push_back({member->key().host, worker->id()});
    }
  }
}

// With those that have gone on to a later training. Nothing can be known of a silent host's.
Members HeardMembers(const membership::Training& training) {
  Members members;
  for (const auto* list : {&training.members, &training.outsiders}) {
    for (const Member& member : *list) {
      if (member.heard) members.push_back(&member);
    }
  }
  return members;
}

// What forbids any ending, whatever is proven or overdue.
std::string FindAbsoluteObstacle(const Members& members) {
  for (const Member* member : members) {
    if (member->activity().in_debugger()) return NameOf(*member) + " is in a debugger";
    if (IsSaving(*member)) return NameOf(*member) + " is saving";
  }
  return "";
}

}  // namespace

Ending ChooseEnding(const membership::Training& training, const Options& options,
                    const Standing& standing) {
  if (options.observe_only) return {};
  if (standing.signals == UserSignals::kOne) {
    return {.obstacle = "the job has been sent a signal; a second one ends the stuck ranks"};
  }
  const Members members = HeardMembers(training);
  Ending ending{.obstacle = FindAbsoluteObstacle(members)};
  if (!ending.obstacle.empty()) return ending;
  const Finding* finding = standing.finding;
  if (standing.signals == UserSignals::kRepeated) {
    if (finding != nullptr) ChooseStuckRanks(members, *finding, ending);
    return ending;
  }
  if (!standing.proven) return ending;
  if (finding != nullptr && finding->overdue) {
    std::ranges::copy_if(members, std::back_inserter(ending.ranks),
                         [](const Member* member) { return IsLeftOver(*member, true); });
  } else if (standing.ranks_chosen || (finding != nullptr && finding->hopeless)) {
    ChooseProvenRanks(members, standing, ending);
  }
  if (ending.obstacle.empty()) ChooseWhatRemains(training, members, standing, ending);
  return ending;
}

void EnforceAbortAfter(const membership::Training& training, const Options& options, double seconds,
                       Finding& finding) {
  if (seconds < options.abort_after) return;
  const Members members = HeardMembers(training);
  const auto is_within_time = [&](const Member* member) {
    return member->alive() && LessExpected(seconds, *member->process) < options.abort_after;
  };
  if (std::ranges::any_of(members, is_within_time) || !FindAbsoluteObstacle(members).empty())
    return;
  if (!finding.fatal()) {
    finding.incident.set_severity(severity::kFatal);
    finding.incident.add_evidence(absl::StrCat("The job has stalled for longer than --abort-after ",
                                               SecondsText(options.abort_after), "."));
  }
  finding.hopeless = finding.overdue = true;
}

}  // namespace hangdog::diagnosis
