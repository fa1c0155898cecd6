#include "server/view/holds.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/diagnosis/streams.h"
#include "server/diagnosis/waits.h"

namespace hangdog::view {
namespace {

using job::Member;

// The same for waits that the same ranks would end.
std::string WaitKey(const Member& member, const v1::Wait& wait) {
  const v1::Call& call = wait.call();
  const v1::Group* group = GroupNamed(member, wait.group());
  const bool own = diagnosis::IsMessage(call) || wait.kind() == v1::WAIT_KIND_DESTROY ||
                   (wait.has_request() && wait.request().number() == 0);
  return absl::StrCat(own ? member.rank : kNoRank, " ", wait.kind(), " ", wait.request().number(),
                      " ", call.number(), " ", call.operation(), " ",
                      call.has_peer() ? call.peer() : kNoRank, " ", call.tag(), " ", call.state(),
                      wait.started() ? " started " : " ", group == nullptr ? "" : GroupKey(*group));
}

class Finder {
 public:
  explicit Finder(const job::Training& training) : training_(training) {}

  Holds Find() && {
    for (const Member& member : training_.members) {
      if (member.gone() || member.frozen() || member.lost()) continue;
      const std::optional<SettledWait> wait =
          member.membership->waits().empty() ? OfStreams(member) : OfThreads(member);
      if (wait) holds_.waits[&member] = *wait;
    }
    return std::move(holds_);
  }

 private:
  struct HeldStream {
    int position = 0;
    size_t hold = 0;
  };

  size_t Add(diagnosis::Waiter waiter) {
    for (const int rank : waiter.unseen) {
      if (training_.Find(rank) == nullptr) waiter.needs.push_back(rank);
    }
    const bool only_some = waiter.needs_only_some && waiter.needs.size() > 1;
    holds_.all.push_back({std::move(waiter.needs), only_some});
    return holds_.all.size() - 1;
  }

  std::optional<SettledWait> OfThreads(const Member& member) {
    // A thread may listen for good while the others make calls.
    const auto telling = [](const v1::Wait& wait) {
      return std::pair(wait.call().operation() != v1::OPERATION_RECV, wait.seconds());
    };
    const v1::Wait& wait = *std::ranges::max_element(member.membership->waits(), {}, telling);
    const bool listens = wait.call().operation() == v1::OPERATION_RECV &&
                         member.activity().idle_seconds() < diagnosis::kQuietSeconds;
    if (wait.seconds() < diagnosis::kSettledSeconds || listens) return std::nullopt;
    const auto [known, is_new] = by_wait_.try_emplace(WaitKey(member, wait));
    if (is_new) known->second = Add(diagnosis::Analyze(training_, member, wait));
    return SettledWait{&wait, known->second};
  }

  std::optional<SettledWait> OfStreams(const Member& member) {
    const auto& waits = member.membership->stream_waits();
    if (waits.empty() || waits[0].seconds() < diagnosis::kSettledSeconds) return std::nullopt;
    std::string key;
    for (const v1::Wait& wait : waits) absl::StrAppend(&key, WaitKey(member, wait), "\n");
    const auto [known, is_new] = by_streams_.try_emplace(key);
    if (is_new) {
      std::vector<diagnosis::Waiter> waiters = diagnosis::StreamWaiters(training_, member);
      if (!waiters.empty()) {
        const auto found = std::ranges::find(waits, waiters[0].wait->id(), &v1::Wait::id);
        known->second = {static_cast<int>(found - waits.begin()), Add(std::move(waiters[0]))};
      }
    }
    if (!known->second) return std::nullopt;
    return SettledWait{&waits[known->second->position], known->second->hold};
  }

  const job::Training& training_;
  Holds holds_;
  std::map<std::string, size_t> by_wait_;
  std::map<std::string, std::optional<HeldStream>> by_streams_;
};

}  // namespace

Holds FindHolds(const job::Training& training) { return Finder(training).Find(); }

std::string GroupKey(const v1::Group& group) {
  const auto& ranks = group.ranks();
  if (ranks.empty()) return group.name();
  return absl::StrCat(group.name(), " ", ranks.size(), " ", ranks[0], " ", *ranks.rbegin());
}

const v1::Group* GroupNamed(const Member& member, const std::string& name) {
  const auto groups = std::views::reverse(member.membership->groups());
  const auto found = std::ranges::find(groups, name, &v1::Group::name);
  return found == groups.end() ? nullptr : &*found;
}

}  // namespace hangdog::view
