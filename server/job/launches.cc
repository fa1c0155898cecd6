#include "server/job/launches.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"

namespace hangdog::job {
namespace {

bool IsLauncherOf(const Member& launcher, const Member& child) {
  return launcher.host == child.host && std::ranges::count(launcher.children, child.process) > 0;
}

// RANK is inherited, so under torch's spawn it may be the launcher's own.
int RankByLaunch(const Member& process, bool trust_variable) {
  const v1::Process& about = *process.process;
  if (about.has_environment_rank() && trust_variable) return about.environment_rank();
  return about.has_slot() ? about.slot().index() : kNoRank;
}

bool VariablesDiffer(const std::vector<const Member*>& siblings) {
  std::set<int> values;
  for (const Member* sibling : siblings) values.insert(sibling->process->environment_rank());
  return values.size() == siblings.size();
}

bool LivedTogether(const v1::Process& a, const v1::Process& b) {
  return a.exit().seconds_ago() < b.age_seconds() && b.exit().seconds_ago() < a.age_seconds();
}

bool IsExpected(const Member& process, const Training& training, const std::vector<int>& missing) {
  const v1::Process& about = *process.process;
  const bool names_missing_rank =
      about.has_environment_rank() && std::ranges::binary_search(missing, about.environment_rank());
  const std::string launch = LaunchOf(process);
  bool related = false;
  for (const Member& member : training.members) {
    if (member.process == process.process) return false;
    // With as many memberships behind it, it has gone to another training.
    if (LastMembershipNumber(about) >= member.membership->number()) return false;
    const bool sibling = LaunchOf(member) == launch;
    related = related || (sibling && about.has_slot()) ||
              (names_missing_rank && LivedTogether(about, *member.process) &&
               (sibling || IsLauncherOf(member, process)));
  }
  return related;
}

void AddLaunchers(const std::vector<Member>& processes, Training& training) {
  const std::vector<const Member*> everyone = training.Everyone();
  for (const Member& process : processes) {
    const auto is_child = [&](const Member* other) { return IsLauncherOf(process, *other); };
    const auto is_itself = [&](const Member* other) { return other->process == process.process; };
    if (!process.children.empty() && std::ranges::any_of(everyone, is_child) &&
        std::ranges::none_of(everyone, is_itself)) {
      training.launchers.push_back(process);
    }
  }
}

// A launcher of the user's own making may start another in a lost child's place.
bool WasReplaced(const Member& outsider, const Training& training) {
  const v1::Process& lost = *outsider.process;
  const auto replaces = [&](const v1::Process* child) {
    return child->slot().launch() > lost.slot().launch() &&
           child->age_seconds() < lost.age_seconds();
  };
  return !outsider.alive() && !lost.slot().by_torch() && lost.slot().collected() &&
         std::ranges::any_of(training.launchers, [&](const Member& launcher) {
           return std::ranges::any_of(launcher.children, replaces);
         });
}

int LaunchSize(const Training& training) {
  const std::vector<const Member*> everyone = training.Everyone();
  std::vector<const Member*> children;
  // As under Lightning, where rank 0 starts the others.
  std::ranges::copy_if(everyone, std::back_inserter(children), [&](const Member* member) {
    return member->children.empty() || std::ranges::none_of(everyone, [&](const Member* other) {
             return IsLauncherOf(*member, *other);
           });
  });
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

bool IsStray(const Training& training) {
  const std::string launch = LaunchOf(training.members.front());
  return !training.MissingRanks().empty() &&
         std::ranges::all_of(training.members, [&](const Member& member) {
           const v1::Phase phase = member.membership->phase();
           return LaunchOf(member) == launch && member.current() &&
                  (phase == v1::PHASE_JOINING || phase == v1::PHASE_JOIN_FAILED);
         });
}

}  // namespace

std::string LaunchOf(const Member& member) {
  const v1::Process& process = *member.process;
  const int launcher = process.has_slot() ? process.slot().launcher_pid() : process.parent_pid();
  return absl::StrCat(AgentOf(*member.host), "/", launcher, "/", process.slot().launch());
}

void MergeStrays(std::vector<Training>& trainings) {
  std::map<std::string, std::vector<Training*>> strays;
  for (Training& training : trainings) {
    if (IsStray(training)) strays[LaunchOf(training.members.front())].push_back(&training);
  }
  for (const auto& [launch, parts] : strays) {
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

void AddLaunch(const std::vector<Member>& processes, Training& training) {
  const std::vector<int> missing = training.MissingRanks();
  const auto index_is_rank = [](const Member& member) {
    return !member.process->has_slot() || member.process->slot().index() == member.rank;
  };
  const bool by_index = std::ranges::all_of(training.members, index_is_rank);
  for (const Member& process : processes) {
    if (missing.empty() || !IsExpected(process, training, missing)) continue;
    const auto is_missing = [&](int rank) { return std::ranges::binary_search(missing, rank); };
    Member& outsider = training.outsiders.emplace_back(process);
    const int by_variable = RankByLaunch(process, true);
    if (process.process->has_environment_rank() && is_missing(by_variable)) {
      outsider.rank = by_variable;
    } else if (by_index && is_missing(RankByLaunch(process, false))) {
      outsider.rank = RankByLaunch(process, false);
    }
  }
  AddLaunchers(processes, training);
  const auto was_replaced = [&](const Member& outsider) { return WasReplaced(outsider, training); };
  training.launch_size =
      std::erase_if(training.outsiders, was_replaced) > 0 ? 0 : LaunchSize(training);
  if (missing.size() == 1 && training.outsiders.size() == 1 &&
      training.launch_size == training.world_size) {
    training.outsiders.front().rank = missing.front();
  }
}

std::vector<Training> TrainingsOfTheRest(const std::vector<Member>& processes,
                                         const std::vector<Training>& trainings) {
  std::set<const v1::Process*> expected;
  for (const Training& training : trainings) {
    for (const Member& outsider : training.outsiders) expected.insert(outsider.process);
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
    training.outsiders.push_back(process);
  }
  std::vector<Training> result;
  for (auto& [id, training] : rest) {
    if (!training.solo) {
      const bool trust_variables = VariablesDiffer(training.Everyone());
      for (Member& child : training.outsiders) child.rank = RankByLaunch(child, trust_variables);
      training.launch_size = training.outsiders.front().process->slot().size();
      AddLaunchers(processes, training);
    }
    result.push_back(std::move(training));
  }
  return result;
}

}  // namespace hangdog::job
