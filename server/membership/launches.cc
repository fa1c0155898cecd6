#include "server/membership/launches.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"

namespace hangdog::membership {
namespace {

using Members = std::vector<const Member*>;
using ProcessSet = absl::flat_hash_set<const v1::Process*>;

// A launch stays on its host, so nothing here needs to search the whole job.
using ProcessesByHost = absl::flat_hash_map<const v1::WatchRequest*, std::span<const Member>>;

struct HostShare {
  std::span<const Member> processes;
  Members members;
};

// For each host of `members`, in the job's order: all its processes, and its share of them.
std::map<const Member*, HostShare> SplitByHost(const ProcessesByHost& hosts,
                                               const Members& members) {
  std::map<const Member*, HostShare> shares;
  for (const Member* member : members) {
    const std::span<const Member> processes = hosts.at(member->host);
    HostShare& share = shares[processes.data()];
    share.processes = processes;
    share.members.push_back(member);
  }
  return shares;
}

ProcessSet ProcessesOf(const Members& members) {
  ProcessSet processes(members.size());
  for (const Member* member : members) processes.insert(member->process);
  return processes;
}

bool HasChildIn(const Member& launcher, const ProcessSet& processes) {
  return std::ranges::any_of(launcher.children,
                             [&](const v1::Process* child) { return processes.contains(child); });
}

bool IsLauncherOf(const Member& launcher, const Member& child) {
  return launcher.host == child.host && std::ranges::count(launcher.children, child.process) > 0;
}

// RANK is inherited, so under torch's spawn it may be the launcher's own.
int RankByLaunch(const Member& process, bool trust_variable) {
  const v1::Process& about = *process.process;
  if (about.has_environment_rank() && trust_variable) return about.environment_rank();
  return about.has_slot() ? about.slot().index() : kNoRank;
}

bool VariablesDiffer(const Members& siblings) {
  std::set<int> values;
  for (const Member* sibling : siblings) values.insert(sibling->process->environment_rank());
  return values.size() == siblings.size();
}

bool LivedTogether(const v1::Process& a, const v1::Process& b) {
  return a.exit().seconds_ago() < b.age_seconds() && b.exit().seconds_ago() < a.age_seconds();
}

// `neighbours` are the training's members on the process's host.
bool IsExpected(const Member& process, const Members& neighbours, const std::vector<int>& missing) {
  const v1::Process& about = *process.process;
  const bool names_missing_rank =
      about.has_environment_rank() && std::ranges::binary_search(missing, about.environment_rank());
  const std::string launch = LaunchOf(process);
  return std::ranges::any_of(neighbours, [&](const Member* member) {
    const bool sibling = LaunchOf(*member) == launch;
    return (sibling && about.has_slot()) ||
           (names_missing_rank && LivedTogether(about, *member->process) &&
            (sibling || IsLauncherOf(*member, process)));
  });
}

void AddMissingProcesses(const ProcessesByHost& hosts, const std::vector<int>& missing,
                         Training& training) {
  Members members;
  int first_number = training.members.front().membership->number();
  bool by_index = true;
  for (const Member& member : training.members) {
    members.push_back(&member);
    first_number = std::min(first_number, member.membership->number());
    const v1::Process& about = *member.process;
    by_index = by_index && (!about.has_slot() || about.slot().index() == member.rank);
  }
  const auto is_missing = [&](int rank) { return std::ranges::binary_search(missing, rank); };
  for (const auto& [first, host] : SplitByHost(hosts, members)) {
    for (const Member& process : host.processes) {
      // With as many memberships behind it, it is a member, or has gone to another training.
      if (LastMembershipNumber(*process.process) >= first_number) continue;
      if (!IsExpected(process, host.members, missing)) continue;
      Member& absent = training.missing_processes.emplace_back(process);
      const int by_variable = RankByLaunch(process, true);
      if (process.process->has_environment_rank() && is_missing(by_variable)) {
        absent.rank = by_variable;
      } else if (by_index && is_missing(RankByLaunch(process, false))) {
        absent.rank = RankByLaunch(process, false);
      }
    }
  }
}

void AddLaunchers(const ProcessesByHost& hosts, Training& training) {
  const Members everyone = training.Everyone();
  const ProcessSet theirs = ProcessesOf(everyone);
  for (const auto& [first, host] : SplitByHost(hosts, everyone)) {
    for (const Member& process : host.processes) {
      if (HasChildIn(process, theirs) && !theirs.contains(process.process)) {
        training.launchers.push_back(process);
      }
    }
  }
}

// A launcher of the user's own making may start another in a lost child's place.
bool WasReplaced(const Member& absent, const Training& training) {
  const v1::Process& lost = *absent.process;
  const auto replaces = [&](const v1::Process* child) {
    return child->slot().launch() > lost.slot().launch() &&
           child->age_seconds() < lost.age_seconds();
  };
  return !absent.alive() && !lost.slot().by_torch() && lost.slot().collected() &&
         std::ranges::any_of(training.launchers, [&](const Member& launcher) {
           return launcher.host == absent.host && std::ranges::any_of(launcher.children, replaces);
         });
}

int LaunchSize(const Training& training) {
  const Members everyone = training.Everyone();
  const ProcessSet theirs = ProcessesOf(everyone);
  Members children = everyone;
  // As under Lightning, where rank 0 starts the others.
  std::erase_if(children, [&](const Member* member) { return HasChildIn(*member, theirs); });
  if (children.empty()) return 0;
  const std::string launch = LaunchOf(*children.front());
  if (!std::ranges::all_of(children, [&](const Member* c) { return LaunchOf(*c) == launch; })) {
    return 0;
  }
  const int said = children.front()->process->slot().size();
  const int launchers = static_cast<int>(everyone.size() - children.size());
  if (said > 0) return said + launchers;
  const auto has_variable = [](const Member* c) { return c->process->has_environment_rank(); };
  const bool counted = std::ranges::all_of(children, has_variable) && VariablesDiffer(children);
  return counted ? static_cast<int>(everyone.size()) : 0;
}

bool IsAtWrongAddress(const Training& training) {
  const std::string launch = LaunchOf(training.members.front());
  const auto waits_in_launch = [&](const Member& member) {
    const v1::Phase phase = member.membership->phase();
    return (phase == v1::PHASE_JOINING || phase == v1::PHASE_JOIN_FAILED) && member.current() &&
           LaunchOf(member) == launch;
  };
  return std::ranges::all_of(training.members, waits_in_launch) &&
         (std::ssize(training.members) < training.world_size || !training.MissingRanks().empty());
}

void AddLaunch(const ProcessesByHost& hosts, Training& training) {
  const std::vector<int> missing = training.MissingRanks();
  if (!missing.empty()) AddMissingProcesses(hosts, missing, training);
  AddLaunchers(hosts, training);
  const auto was_replaced = [&](const Member& absent) { return WasReplaced(absent, training); };
  training.launch_size =
      std::erase_if(training.missing_processes, was_replaced) > 0 ? 0 : LaunchSize(training);
  if (missing.size() == 1 && training.missing_processes.size() == 1 &&
      training.launch_size == training.world_size) {
    training.missing_processes.front().rank = missing.front();
  }
}

}  // namespace

std::string LaunchOf(const Member& member) {
  const v1::Process& process = *member.process;
  const int launcher = process.has_slot() ? process.slot().launcher_pid() : process.parent_pid();
  return absl::StrCat(AgentOf(*member.host), "/", launcher, "/", process.slot().launch());
}

void MergeSplitLaunches(std::vector<Training>& trainings) {
  std::map<std::string, std::vector<Training*>> by_launch;
  for (Training& training : trainings) {
    if (IsAtWrongAddress(training))
      by_launch[LaunchOf(training.members.front())].push_back(&training);
  }
  for (const auto& [launch, parts] : by_launch) {
    std::vector<Member> all;
    for (const Training* part : parts) std::ranges::copy(part->members, std::back_inserter(all));
    std::ranges::sort(all, {}, &Member::rank);
    const int world_size = parts.front()->world_size;
    const bool fit =
        std::ranges::adjacent_find(all, {}, &Member::rank) == all.end() &&
        all.front().process->slot().size() <= world_size &&
        std::ranges::all_of(parts, [&](auto* p) { return p->world_size == world_size; });
    if (!fit) continue;
    for (Training* part : parts) part->members.clear();
    parts.front()->members = std::move(all);
  }
  std::erase_if(trainings, [](const Training& training) { return training.members.empty(); });
}

void AddLaunches(const std::vector<Member>& processes, std::vector<Training>& trainings) {
  ProcessesByHost hosts;
  for (const Member& process : processes) {
    std::span<const Member>& of_host = hosts[process.host];
    of_host = {of_host.empty() ? &process : of_host.data(), of_host.size() + 1};
  }
  ProcessSet expected;
  for (Training& training : trainings) {
    AddLaunch(hosts, training);
    for (const Member& absent : training.missing_processes) expected.insert(absent.process);
  }
  std::map<std::string, Training> rest;
  for (const Member& process : processes) {
    if (!process.process->memberships().empty() || expected.contains(process.process)) continue;
    const bool by_torch = process.process->slot().by_torch();
    const std::string id =
        by_torch ? absl::StrCat("launch ", LaunchOf(process))
                 : absl::StrCat("process ", process.key().host, "/", process.key().id);
    Training& training = rest[id];
    training.id = id;
    training.solo = !by_torch;
    training.missing_processes.push_back(process);
  }
  for (auto& [id, training] : rest) {
    if (!training.solo) {
      const bool trust_variables = VariablesDiffer(training.Everyone());
      for (Member& child : training.missing_processes) {
        child.rank = RankByLaunch(child, trust_variables);
      }
      training.launch_size = training.missing_processes.front().process->slot().size();
      AddLaunchers(hosts, training);
    }
    trainings.push_back(std::move(training));
  }
}

}  // namespace hangdog::membership
