#include "client/agent/events/host_groups.h"

#include <algorithm>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "proto/util/store.h"

namespace hangdog::agent {

void ResolveCommunicators(std::span<MembershipLog* const> memberships) {
  using Side = std::pair<const v1::Membership*, CommunicatorLog*>;
  // Ranks that began in different communicators have no global numbers in common.
  std::map<std::pair<std::string, std::string>, std::vector<Side>> by_hash;
  for (MembershipLog* log : memberships) {
    const std::string world = log->is_implied() ? log->membership().store() : "";
    for (auto& [id, communicator] : log->communicators()) {
      by_hash[{world, communicator.about().hash()}].emplace_back(&log->membership(), &communicator);
    }
  }
  for (const auto& [hash, sides] : by_hash) {
    int size = 0;
    bool in_world_order = true;
    for (const auto& [membership, communicator] : sides) {
      const v1::Note::Communicator& about = communicator->about();
      size = std::max({size, about.size(), about.rank() + 1});
      in_world_order = in_world_order && about.rank() == membership->rank() &&
                       about.size() == membership->world_size();
    }
    std::vector<int> ranks(size);
    for (int rank = 0; rank < size; ++rank) ranks[rank] = in_world_order ? rank : -2 - rank;
    for (const auto& [membership, communicator] : sides) {
      ranks[communicator->about().rank()] = membership->rank();
    }
    for (const auto& [membership, communicator] : sides) communicator->SetRanks(ranks);
  }
}

void CompareCalls(std::span<MembershipLog* const> memberships) {
  // Two trainings that this takes for one cost no more than a few needless calls in a summary.
  using Key = std::tuple<std::string, int, std::string, int, std::vector<int32_t>>;
  std::map<Key, std::vector<GroupLog*>> members;
  for (MembershipLog* log : memberships) {
    const v1::Membership& membership = log->membership();
    const int port = StorePort(membership.store());
    const std::string store = port != 0 ? std::to_string(port) : membership.store();
    for (GroupLog* group : log->Groups()) {
      const v1::Group& about = group->description();
      const std::vector<int32_t> ranks(about.ranks().begin(), about.ranks().end());
      members[{store, membership.number(), about.name(), about.generation(), ranks}].push_back(
          group);
    }
  }
  for (const auto& [key, logs] : members) GroupLog::Compare(logs);
}

}  // namespace hangdog::agent
