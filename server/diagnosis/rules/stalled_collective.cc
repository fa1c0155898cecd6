// Every rank that is watched has entered a call, and nothing moves.
#include "server/diagnosis/rules/rules.h"

namespace hangdog::diagnosis {
namespace {

// For a call, or for the split that makes a group.
bool WaitsInNccl(const Waiter& waiter) {
  if (waiter.group != nullptr) return waiter.group->on_device();
  return waiter.member->membership->connects_on_device() &&
         waiter.wait->request().waits_for_world();
}

bool HasNcclError(const Waiter& waiter) {
  return waiter.group != nullptr && waiter.group->error() == v1::GROUP_ERROR_COMMUNICATOR;
}

// `all_idle` is for all waiters of a snapshot.
bool IsStalled(const Waiter& waiter, const Snapshot& snapshot, Memo<RankList, bool>& all_idle) {
  const Options& options = snapshot.options;
  const Dependency& dependency = *waiter.dependency;
  if (waiter.seconds() < options.Capped(std::min(options.stall_after, options.busy_after)) ||
      dependency.alone() || !dependency.needs().empty()) {
    return false;
  }
  // A rank that is not watched may well be working, and so may a GPU with a call in its queue.
  const bool begun = !WaitsInNccl(waiter) || waiter.wait->started() || HasNcclError(waiter);
  const double threshold =
      dependency.unseen().empty() && begun ? options.stall_after : options.busy_after;
  if (!IsOverlong(waiter, threshold, nullptr, options)) return false;
  const double quiet = options.Capped(options.stall_after) - 1;
  const auto is_idle = [&](int rank) {
    const Member* peer = snapshot.training.Find(rank);
    if (peer == nullptr || peer->gone()) return true;
    // The call may have begun only now, with the arrival of this peer.
    return !peer->frozen() && peer->activity().network_idle_seconds() >= quiet;
  };
  return is_idle(waiter.member->rank) && all_idle.Of(dependency.participants(), [&] {
    return std::ranges::all_of(dependency.participants(), is_idle);
  });
}

Cause WhyStalled(const Waiter& longest, const Waiters& waiters, const Snapshot& snapshot) {
  if (snapshot.options.sampled) return Cause::kStallWithoutHistory;
  if (std::ranges::any_of(waiters, [](const Waiter* w) { return w->wait->call().inferred(); })) {
    return Cause::kStallInInferredCall;
  }
  if (const std::vector<int>& unseen = longest.dependency->unseen(); !unseen.empty()) {
    return snapshot.training.Find(unseen.front()) != nullptr ? Cause::kStallWithUnseenCalls
                                                             : Cause::kStallWithUnwatchedRanks;
  }
  if (std::ranges::any_of(waiters, [](const Waiter* w) { return HasNcclError(*w); })) {
    return Cause::kStallAfterError;
  }
  if (!WaitsInNccl(longest)) return Cause::kStallOnNetwork;
  return longest.wait->started() ? Cause::kStallOnGpu : Cause::kStallBeforeGpu;
}

}  // namespace

std::optional<Finding> FindStalledCollective(const Snapshot& snapshot) {
  Memo<RankList, bool> all_idle;
  const Waiters waiters = snapshot.waits.Select([&](const Waiter& waiter) {
    return waiter.wait->kind() != v1::WAIT_KIND_JOIN && IsStalled(waiter, snapshot, all_idle);
  });
  if (waiters.empty()) return std::nullopt;

  const Waiter& longest = **std::ranges::max_element(waiters, {}, &Waiter::seconds);
  Finding finding{.cause = WhyStalled(longest, waiters, snapshot),
                  .kind = kind::kCollectiveStalled,
                  .others = longest.dependency->unseen(),
                  .waiters = waiters,
                  .wait = longest.wait};
  RestOn(waiters, finding);
  return finding;
}

}  // namespace hangdog::diagnosis
