#include "server/status/picture.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <string>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "server/status/parts.h"

namespace hangdog::status {

std::vector<std::vector<GroupSide>> SidesOfGroups(const membership::Training& training) {
  std::map<std::string, size_t> positions;
  std::vector<std::vector<GroupSide>> groups;
  for (const membership::Member& member : training.members) {
    for (const v1::Group& group : member.membership->groups()) {
      const auto [entry, is_new] = positions.try_emplace(GroupKey(group), groups.size());
      if (is_new) groups.emplace_back();
      std::vector<GroupSide>& sides = groups[entry->second];
      // A later group can have the name of one that was destroyed.
      if (!sides.empty() && sides.back().member == &member) sides.pop_back();
      sides.push_back({&member, &group});
    }
  }
  return groups;
}

double Rounded(double value) { return std::isfinite(value) ? std::round(value * 1000) / 1000 : 0; }

std::string SeatText(const membership::Member& member, int membership) {
  return absl::StrCat(membership::AgentOf(*member.host), "/", member.process->id(), "/",
                      membership);
}

v1::Picture Draw(const membership::Training& training, std::vector<int> culprits) {
  std::ranges::sort(culprits);
  const Holds holds = FindHolds(training);
  const std::vector<Standing> standings = FindStandings(training, holds, culprits);
  std::set<const v1::WatchRequest*> hosts;
  for (const membership::Member* member : training.Everyone()) {
    if (member->heard) hosts.insert(member->host);
  }

  v1::Picture picture;
  const auto& known = training.members.empty() ? training.outsiders : training.members;
  if (!known.empty()) picture.set_training(SeatText(known[0], known[0].membership->number()));
  picture.set_world_size(training.world_size > 0 ? training.world_size
                                                 : static_cast<int>(standings.size()));
  AddWaitEdges(standings, AddRankSets(standings, picture), holds, picture);
  AddPlacements(standings, picture);
  AddTimelines(training, holds, picture);
  AddStragglers(training, picture);
  AddMemory({hosts.begin(), hosts.end()}, picture);
  return picture;
}

v1::Picture DrawMemory(const v1::WatchRequest& host) {
  v1::Picture picture;
  AddMemory({&host}, picture);
  const auto telling = [](const v1::Process& process) {
    return std::tuple(!process.has_exit(), !process.memberships().empty(), !process.worker());
  };
  const auto witness = std::ranges::max_element(host.processes(), {}, telling);
  if (witness != host.processes().end()) {
    picture.set_training(SeatText({.host = &host, .process = &*witness},
                                  membership::LastMembershipNumber(*witness)));
  }
  return picture;
}

}  // namespace hangdog::status
