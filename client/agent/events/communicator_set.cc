#include "client/agent/events/communicator_set.h"

#include <algorithm>
#include <utility>

namespace hangdog::agent {
namespace {

constexpr size_t kMostDestroyed = 8;
constexpr int kLargestCommunicator = 1 << 20;

}  // namespace

void CommunicatorSet::Add(const v1::Note::Communicator& about, const Definitions& definitions) {
  // Of a process that drives several GPUs, only the first is followed.
  const auto is_twin = [&](const auto& entry) {
    return entry.second.about().hash() == about.hash();
  };
  if (about.rank() < 0 || std::max(about.rank(), about.size()) > kLargestCommunicator ||
      std::ranges::any_of(by_id_, is_twin)) {
    return;
  }
  by_id_.try_emplace(about.id(), about, definitions);
}

bool CommunicatorSet::Destroy(uint32_t id) {
  const auto is_destroyed = [](const auto& entry) {
    return entry.second.group().description().destroyed();
  };
  if (std::cmp_greater_equal(std::ranges::count_if(by_id_, is_destroyed), kMostDestroyed)) {
    by_id_.erase(std::find_if(std::next(by_id_.begin()), by_id_.end(), is_destroyed));
  }
  const auto found = by_id_.find(id);
  if (found == by_id_.end()) return false;
  found->second.group().MarkDestroyed();
  return std::ranges::all_of(by_id_, is_destroyed);
}

void CommunicatorSet::Apply(const HangdogEvent& event, absl::Time time) {
  const auto communicator = by_id_.find(event.group);
  if (communicator == by_id_.end()) return;
  communicator->second.Apply(event, site_, time);
  if (event.type == HANGDOG_EVENT_QUEUED && (event.flags & HANGDOG_FLAG_UNTRACKED) == 0) site_ = 0;
}

void CommunicatorSet::MarkEventsLost() {
  for (auto& [id, communicator] : by_id_) communicator.MarkEventsLost();
}

}  // namespace hangdog::agent
