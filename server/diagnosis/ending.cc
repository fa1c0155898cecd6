#include "server/diagnosis/ending.h"

#include <algorithm>

#include "server/diagnosis/waits.h"

namespace hangdog::diagnosis {
namespace {

using job::Member;

constexpr double kLeftoverIdleSeconds = 5;

bool IsAlive(const v1::Process* process) { return !process->has_exit(); }

// A rank that has left in good order has its own work to do.
bool IsLeftOver(const Member& member, bool overdue) {
  return member.alive() && (member.membership->phase() != v1::PHASE_LEFT || member.over() ||
                            (overdue && member.process->has_ending()));
}

bool MayEndRanks(const std::vector<const Member*>& left, double seconds_ago) {
  const auto times_out = [](const Member* member) {
    return std::ranges::any_of(member->membership->waits(), HasShortTimeout);
  };
  if (std::ranges::any_of(left, times_out)) return false;
  const auto is_stuck = [](const Member* member) {
    return member->activity().idle_seconds() >= kQuietSeconds &&
           (member->over() || IsBlocked(*member));
  };
  const auto stays_idle = [](const Member* member) {
    return ProvenIdleSeconds(*member) >= kLeftoverIdleSeconds;
  };
  const auto is_blocked = [](const Member* member) { return IsBlocked(*member); };
  return (std::ranges::all_of(left, is_stuck) && std::ranges::any_of(left, is_blocked)) ||
         (seconds_ago >= kLeftoverIdleSeconds && std::ranges::all_of(left, stays_idle));
}

// One that has collected a child has noticed, and may be pausing before it tries again.
bool IsBlockedLauncher(const Member& launcher, const std::vector<const Member*>& ranks,
                       double seconds_ago) {
  const auto just_ended = [](const v1::Process* child) {
    return IsAlive(child) || child->exit().seconds_ago() < kLeftoverIdleSeconds;
  };
  const auto collected = [](const Member* rank) { return rank->process->slot().collected(); };
  return launcher.heard && launcher.alive() && !launcher.process->interactive() &&
         !launcher.activity().in_debugger() &&
         std::min(seconds_ago, ProvenIdleSeconds(launcher)) >= kLeftoverIdleSeconds &&
         std::ranges::none_of(launcher.children, just_ended) &&
         (launcher.process->has_ending() || std::ranges::none_of(ranks, collected));
}

}  // namespace

std::vector<job::ProcessKey> ChooseProcessesToEnd(const job::Training& training, double seconds_ago,
                                                  bool overdue) {
  std::vector<const Member*> everyone = training.Everyone();
  // Nothing can be known of those on a silent host, nor done to them.
  std::erase_if(everyone, [](const Member* member) { return !member->heard; });
  const auto in_debugger = [](const Member* member) { return member->activity().in_debugger(); };
  if (std::ranges::any_of(everyone, in_debugger)) return {};
  std::vector<const Member*> left = everyone;
  std::erase_if(left, [&](const Member* member) { return !IsLeftOver(*member, overdue); });
  // A launcher ends such a rank too, once it loses the others.
  const auto has_left_to_work = [](const Member* member) {
    return member->alive() && !IsLeftOver(*member, false) &&
           ProvenIdleSeconds(*member) < kLeftoverIdleSeconds;
  };
  if (!left.empty() && !overdue &&
      (std::ranges::any_of(everyone, has_left_to_work) || !MayEndRanks(left, seconds_ago)))
    return {};

  std::vector<job::ProcessKey> chosen;
  for (const Member* member : left) {
    if (!member->process->interactive()) chosen.push_back(member->key());
  }
  for (const Member* member : everyone) {
    // Orphans, which no longer die with their owner's family.
    if (member->alive() || member->process->exit().seconds_ago() < kLeftoverIdleSeconds) continue;
    for (const v1::Process* worker : member->workers) {
      if (IsAlive(worker)) chosen.push_back({member->key().host, worker->id()});
    }
  }
  for (const Member& launcher : training.launchers) {
    if (IsBlockedLauncher(launcher, everyone, seconds_ago)) chosen.push_back(launcher.key());
  }
  return chosen;
}

}  // namespace hangdog::diagnosis
