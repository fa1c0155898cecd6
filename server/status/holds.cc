#include "server/status/holds.h"

#include <algorithm>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/diagnosis/analysis/waits.h"

namespace hangdog::status {
namespace {

using diagnosis::Waiter;

// The one that says most about their member; null if none has settled.
const Waiter* Telling(std::span<const Waiter> waiters) {
  if (waiters.empty()) return nullptr;
  if (waiters.front().on_stream) return &waiters.front();
  // A thread may listen for good while the others make calls.
  const auto is_recv = [](const Waiter& waiter) {
    return waiter.wait->call().operation() == v1::OPERATION_RECV;
  };
  const Waiter& waiter = *std::ranges::max_element(
      waiters, {}, [&](const Waiter& one) { return std::pair(!is_recv(one), one.seconds()); });
  const bool listens =
      is_recv(waiter) && waiter.member->activity().idle_seconds() < kTimings.idle.seconds;
  return waiter.seconds() < kTimings.settled_wait.seconds || listens ? nullptr : &waiter;
}

Hold ToHold(const diagnosis::Dependency& hold, const membership::Training& training) {
  std::vector<int> awaited = hold.needs();
  for (const int rank : hold.unseen()) {
    if (training.Find(rank) == nullptr) awaited.push_back(rank);
  }
  const bool only_some = hold.needs_only_some() && awaited.size() > 1;
  return {std::move(awaited), only_some};
}

}  // namespace

Holds FindHolds(const membership::Training& training) {
  const diagnosis::WaitGraph graph(training);
  diagnosis::Memo<diagnosis::Dependency, size_t> places;
  Holds holds;
  for (std::span<const Waiter> rest = graph.waiters(); !rest.empty();) {
    const membership::Member* member = rest.front().member;
    const auto others =
        std::ranges::find_if(rest, [&](const Waiter& waiter) { return waiter.member != member; });
    const Waiter* waiter = Telling({rest.begin(), others});
    rest = {others, rest.end()};
    if (waiter == nullptr) continue;
    const size_t place = places.Of(*waiter->dependency, [&] {
      holds.all.push_back(ToHold(*waiter->dependency, training));
      return holds.all.size() - 1;
    });
    holds.waits[member] = {waiter->wait, place};
  }
  return holds;
}

std::string GroupKey(const v1::Group& group) {
  const auto& ranks = group.ranks();
  if (ranks.empty()) return group.name();
  return absl::StrCat(group.name(), " ", ranks.size(), " ", ranks[0], " ", *ranks.rbegin());
}

}  // namespace hangdog::status
