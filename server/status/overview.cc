#include "server/status/overview.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <tuple>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "common/text/format.h"
#include "server/diagnosis/analysis/steps.h"
#include "server/status/overview_parts.h"

namespace hangdog::status {
namespace {

std::vector<GroupMembers> FindGroups(const membership::Training& training) {
  std::map<std::string, size_t> positions;
  std::vector<GroupMembers> groups;
  for (const membership::Member& member : training.members) {
    for (const v1::Group& group : member.membership->groups()) {
      const auto [entry, is_new] = positions.try_emplace(GroupKey(group), groups.size());
      if (is_new) groups.emplace_back();
      GroupMembers& sides = groups[entry->second];
      // A later group can have the name of one that was destroyed.
      if (!sides.empty() && sides.back().member == &member) sides.pop_back();
      sides.push_back({&member, &group});
    }
  }
  return groups;
}

void AddSteps(const v1::Steps& steps, v1::Overview& overview) {
  if (steps.count() <= 0) return;
  v1::StepRate& rate = *overview.mutable_steps();
  rate.set_source(
      absl::AsciiStrToLower(absl::StripPrefix(v1::Steps::Source_Name(steps.source()), "SOURCE_")));
  rate.set_count(static_cast<double>(steps.count()));
  // A step can take an hour.
  rate.set_per_second(Rounded(1000 * steps.per_second()) / 1000);
  rate.set_last_seconds_ago(Rounded(steps.last_seconds_ago()));
}

}  // namespace

std::string MemberKey(const membership::Member& member, int membership) {
  return absl::StrCat(membership::AgentOf(*member.host), "/", member.process->id(), "/",
                      membership);
}

v1::Overview MakeOverview(const membership::Training& training, std::vector<int> culprits) {
  std::ranges::sort(culprits);
  const RankStatuses statuses = FindRankStatuses(training, culprits);
  const std::vector<GroupMembers> groups = FindGroups(training);
  std::set<const v1::WatchRequest*> hosts;
  for (const membership::Member* member : training.Everyone()) {
    if (member->heard) hosts.insert(member->host);
  }

  v1::Overview overview;
  const auto& known = training.members.empty() ? training.missing_processes : training.members;
  if (!known.empty()) overview.set_training(MemberKey(known[0], known[0].membership->number()));
  overview.set_world_size(training.world_size > 0 ? training.world_size
                                                  : static_cast<int>(statuses.ranks.size()));
  AddWaitEdges(statuses, AddRankSets(statuses.ranks, overview), overview);
  AddSteps(diagnosis::LeadingSteps(training), overview);
  AddPlacements(statuses.ranks, overview);
  AddTimelines(training, groups, statuses, overview);
  AddMemory({hosts.begin(), hosts.end()}, overview);
  return overview;
}

v1::Overview MemoryOverview(const v1::WatchRequest& host) {
  v1::Overview overview;
  AddMemory({&host}, overview);
  const auto relevance = [](const v1::Process& one) {
    return std::tuple(!one.has_exit(), !one.memberships().empty(), !one.worker());
  };
  const auto process = std::ranges::max_element(host.processes(), {}, relevance);
  if (process != host.processes().end()) {
    overview.set_training(MemberKey({.host = &host, .process = &*process},
                                    membership::LastMembershipNumber(*process)));
  }
  return overview;
}

}  // namespace hangdog::status
