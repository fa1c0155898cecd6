#include "server/diagnosis/analysis/waits.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <tuple>
#include <utility>

#include "common/base/sort_unique.h"
#include "server/diagnosis/analysis/streams.h"

namespace hangdog::diagnosis {
namespace {

using membership::Member;
using membership::Training;

constexpr double kLongestShortTimeout = 60;
// A blocked rank's loader or logger may stay busy for good.
constexpr double kBlockedThoughBusySeconds = 3;

// To destroy a group is to wait for its pending calls.
std::pair<const v1::Group*, const v1::Call*> FirstPendingCall(const Member& member) {
  for (const v1::Group& group : member.membership->groups()) {
    const auto call = std::ranges::find(group.calls(), v1::CALL_STATE_PENDING, &v1::Call::state);
    if (call != group.calls().end()) return {&group, &*call};
  }
  return {};
}

}  // namespace

WaitGraph::WaitGraph(const Training& training)
    : training_(training), parties_(training.world_size) {
  StreamReader streams(training, *this);
  for (const Member& member : training.members) {
    if (member.gone() || member.frozen() || member.lost()) continue;
    for (const v1::Wait& wait : member.membership->waits()) {
      waiters_.push_back(Analyze(member, wait));
    }
    if (member.membership->waits().empty()) {
      std::ranges::move(streams.WaitersOf(member), std::back_inserter(waiters_));
    }
  }
}

Waiter WaitGraph::Analyze(const Member& member, const v1::Wait& wait) const {
  Waiter waiter{.member = &member, .wait = &wait, .guessed = wait.guessed()};
  const v1::Call* call = nullptr;
  if (wait.has_call()) {
    waiter.group = GroupNamed(member, wait.group());
    if (waiter.group != nullptr) call = &wait.call();
  } else if (wait.kind() == v1::WAIT_KIND_NEW_GROUP) {
    waiter.guessed = wait.request().number() == 0;
  } else if (wait.kind() != v1::WAIT_KIND_JOIN) {
    waiter.guessed = true;
    std::tie(waiter.group, call) = FirstPendingCall(member);
  }
  const Hold hold(training_, member, wait, PartyOf(wait, waiter.group, call), waiter.group, call);
  const Hold* own = nullptr;
  const std::optional<Hold::Key> key = hold.SharedKey();
  const Hold*& kept = key ? shared_holds_[*key] : own;
  if (kept == nullptr) kept = &holds_.emplace_back(hold);
  waiter.hold = kept;
  return waiter;
}

const Party& WaitGraph::PartyOf(const v1::Wait& wait, const v1::Group* group,
                                const v1::Call* call) const {
  if (call != nullptr) {
    return IsMessage(*call) && call->has_peer() ? parties_.Of({call->peer()})
                                                : parties_.OfGroup(group->ranks());
  }
  const bool of_world = wait.kind() == v1::WAIT_KIND_JOIN || wait.request().waits_for_world();
  return of_world ? parties_.World() : parties_.Of(wait.request().ranks());
}

std::span<const Waiter> WaitGraph::WaitersOf(int rank) const {
  return std::ranges::equal_range(waiters_, rank, {},
                                  [](const Waiter& waiter) { return waiter.member->rank; });
}

std::vector<int32_t> ThreadsFor(const Waiter& waiter, const Member& peer) {
  const v1::Group* group = waiter.group == nullptr ? nullptr : FindGroup(peer, *waiter.group);
  // Groups are made by whichever thread uses the default one.
  if (group == nullptr && !peer.membership->groups().empty()) group = &peer.membership->groups(0);
  if (group == nullptr) return {};
  return {group->threads().begin(), group->threads().end()};
}

const v1::Group* GroupNamed(const Member& member, const std::string& name) {
  const auto groups = std::views::reverse(member.membership->groups());
  const auto found = std::ranges::find(groups, name, &v1::Group::name);
  return found == groups.end() ? nullptr : &*found;
}

bool HasShortTimeout(const v1::Wait& wait) {
  return wait.has_timeout_seconds() && wait.timeout_seconds() <= kLongestShortTimeout &&
         // One that should long since have fired never will.
         wait.seconds() < (2 * wait.timeout_seconds()) + kLongestShortTimeout;
}

double ProvenIdleSeconds(const Member& member) {
  const v1::Activity& activity = member.activity();
  return activity.partly_measured() ? activity.frozen_seconds() : activity.idle_seconds();
}

bool IsBlocked(const Member& member) {
  return std::ranges::any_of(member.membership->waits(), [&](const v1::Wait& wait) {
    if (ProvenIdleSeconds(member) >= kQuietSeconds) return wait.seconds() >= kSettledSeconds;
    return wait.seconds() >= kBlockedThoughBusySeconds && !wait.guessed();
  });
}

double LessExpected(double seconds, const v1::Process& process) {
  if (process.expectation().elapsed_seconds() < process.expectation().allowed_seconds()) return -1;
  return process.has_expectation_ended_seconds_ago()
             ? std::min(seconds, process.expectation_ended_seconds_ago())
             : seconds;
}

double UnexpectedSeconds(const Waiter& waiter, const Options& options) {
  // A thread may listen for good while the others make calls.
  const bool listens = waiter.wait->call().operation() == v1::OPERATION_RECV && !waiter.on_stream;
  double seconds = waiter.seconds();
  if (listens) seconds = std::min(seconds, waiter.member->activity().network_idle_seconds() + 1);
  if (seconds < options.abort_after && !options.allowances.empty()) {
    const auto learnt = options.allowances.find(SiteKey(waiter.wait->site()));
    if (learnt != options.allowances.end() && seconds < learnt->second) return -1;
  }
  return LessExpected(seconds, *waiter.member->process);
}

bool IsOverlong(const Waiter& waiter, double threshold, const Member* awaited,
                const Options& options) {
  double seconds = UnexpectedSeconds(waiter, options);
  if (awaited != nullptr) seconds = LessExpected(seconds, *awaited->process);
  return seconds >= std::min(threshold, options.abort_after);
}

bool AnyTimesOut(std::span<const Waiter* const> waiters) {
  return std::ranges::any_of(waiters,
                             [](const Waiter* waiter) { return HasShortTimeout(*waiter->wait); });
}

bool AnyHasStalled(std::span<const Waiter* const> waiters, const Options& options) {
  return std::ranges::any_of(waiters, [&](const Waiter* waiter) {
    return IsOverlong(*waiter, options.stall_after, nullptr, options);
  });
}

void RestOn(std::span<const Waiter* const> waiters, Finding& finding) {
  for (const Waiter* waiter : waiters) {
    finding.waits.push_back(waiter->key());
    finding.seconds = std::max(finding.seconds, waiter->seconds());
  }
  if (std::ranges::any_of(waiters, &Waiter::on_stream)) {
    finding.incident.add_limits(
        "These waits are read from how far the GPUs' streams have got, which hangdog does not take "
        "as proof.");
  }
  SortUnique(finding.waits);
}

}  // namespace hangdog::diagnosis
