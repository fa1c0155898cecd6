#include "client/agent/events/communicator_ranks.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>
#include <vector>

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

}  // namespace hangdog::agent
