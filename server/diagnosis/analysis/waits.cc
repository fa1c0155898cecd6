#include "server/diagnosis/analysis/waits.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/sort_unique.h"

namespace hangdog::diagnosis {
namespace {

constexpr double kMaxShortTimeout = 60;

// To destroy a group is to wait for its pending calls.
std::pair<const v1::Group*, const v1::Call*> FirstPendingCall(const Member& member) {
  for (const v1::Group& group : member.membership->groups()) {
    const auto call = std::ranges::find(group.calls(), v1::CALL_STATE_PENDING, &v1::Call::state);
    if (call != group.calls().end()) return {&group, &*call};
  }
  return {};
}

// Each host knows only its own ranks of an NCCL communicator, so no two have the same list. One
// unknown rank tells as much as thousands, which would cost by the square of their number.
google::protobuf::RepeatedField<int32_t> WithOneUnknown(RankBlocks blocks) {
  std::vector<int> ranks = FromBlocks(blocks);
  bool has_unknown = false;
  std::erase_if(ranks, [&](int rank) { return rank < 0 && std::exchange(has_unknown, true); });
  return ToBlocks(ranks);
}

int RankOfWaiter(const Waiter& waiter) { return waiter.member->rank; }

bool IsUnfinished(const v1::Wait& wait) { return wait.call().state() == v1::CALL_STATE_PENDING; }

bool HasUnfinishedCall(const Member& peer, const std::string& group) {
  return std::ranges::any_of(peer.membership->stream_waits(), [&](const v1::Wait& wait) {
    return wait.group() == group && IsUnfinished(wait);
  });
}

// NCCL's plugin shows that the GPU has begun none of the calls that are queued on it.
bool IsGpuBehind(std::span<const Waiter> waiters) {
  const auto is_queued = [](const Waiter& one) {
    return one.group != nullptr && one.group->has_started() && IsUnfinished(*one.wait) &&
           one.wait->kind() == v1::WAIT_KIND_CALL;
  };
  return std::ranges::any_of(waiters, is_queued) &&
         std::ranges::none_of(waiters, [](const Waiter& one) { return one.wait->started(); });
}

}  // namespace

WaitGraph::WaitGraph(const Training& training)
    : training_(training), rank_lists_(training.world_size) {
  for (const Member& member : training.members) {
    if (member.gone() || member.frozen() || member.lost()) continue;
    for (const v1::Wait& wait : member.membership->waits()) {
      all_waiters_.push_back(Analyze(member, wait));
    }
    std::ranges::move(StreamWaitersOf(member), std::back_inserter(all_waiters_));
  }
  std::ranges::remove_copy_if(all_waiters_, std::back_inserter(waiters_), &Waiter::hidden);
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
  waiter.dependency = &dependencies_.emplace_back(
      training_, member, wait, ParticipantsOf(wait, waiter.group, call), waiter.group, call);
  if (const std::optional<Dependency::Key> key = waiter.dependency->SharedKey()) {
    const auto [shared, is_new] = shared_dependencies_.try_emplace(*key, waiter.dependency);
    if (!is_new) dependencies_.pop_back();
    waiter.dependency = shared->second;
  }
  return waiter;
}

const RankList& WaitGraph::ParticipantsOf(const v1::Wait& wait, const v1::Group* group,
                                          const v1::Call* call) const {
  if (call != nullptr) {
    if (IsMessage(*call) && call->has_peer()) return rank_lists_.Only(call->peer());
    // Only a communicator has that field.
    return group->has_started() ? rank_lists_.OfGroup(WithOneUnknown(group->rank_blocks()))
                                : rank_lists_.OfGroup(group->rank_blocks());
  }
  const bool of_world = wait.kind() == v1::WAIT_KIND_JOIN || wait.request().waits_for_world();
  return of_world ? rank_lists_.World() : rank_lists_.Of(wait.request().rank_blocks());
}

const v1::Wait* WaitGraph::HeldUpOnDevice(const Member& member) const {
  const v1::Membership& membership = *member.membership;
  const v1::Wait* pending = nullptr;
  for (const auto* waits : {&membership.stream_waits(), &membership.broken_stream_waits()}) {
    for (const v1::Wait& wait : *waits) {
      const Dependency& dependency = *Analyze(member, wait).dependency;
      // Where completion is unseen, a small send or broadcast may have completed alone.
      const bool is_held_up = IsUnfinished(wait) || !dependency.required().empty();
      if (is_held_up && !dependency.needs().empty()) return &wait;
      if (pending == nullptr && IsUnfinished(wait)) pending = &wait;
    }
  }
  return pending;
}

std::span<const Waiter> WaitGraph::WaitersOf(int rank) const {
  return std::ranges::equal_range(waiters_, rank, {}, RankOfWaiter);
}

std::span<const Waiter> WaitGraph::AllWaitersOf(int rank) const {
  return std::ranges::equal_range(all_waiters_, rank, {}, RankOfWaiter);
}

// A call that all have queued is only held up once the GPU has begun it, where that can be seen.
// NCCL can lose the end of a call, so one rank's report is not enough.
bool WaitGraph::IsHeldUpOnAll(const Waiter& waiter) const {
  const v1::Wait& wait = *waiter.wait;
  const bool begun =
      wait.started() || !waiter.group->has_started() || wait.kind() == v1::WAIT_KIND_CONNECT;
  const auto is_held_up = [&](int rank) {
    const Member* peer = training_.Find(rank);
    return peer == nullptr || peer->gone() || peer->frozen() ||
           HasUnfinishedCall(*peer, wait.group());
  };
  return IsUnfinished(wait) && begun && unfinished_on_all_.Of(*waiter.dependency, [&] {
    return std::ranges::all_of(waiter.dependency->participants(), is_held_up);
  });
}

bool WaitGraph::IsHeldUp(const Waiter& waiter) const {
  const v1::Call& call = waiter.wait->call();
  // NCCL drops a collective of no elements.
  if (waiter.group == nullptr || (call.has_elements() && call.elements() == 0)) return false;
  if (waiter.dependency->needs().empty()) return IsHeldUpOnAll(waiter);
  // A small broadcast or send can complete before its peer has come.
  return call.state() != v1::CALL_STATE_DONE || !call.has_peer();
}

std::vector<Waiter> WaitGraph::StreamWaitersOf(const Member& member) const {
  std::vector<Waiter> waiters;
  for (const v1::Wait& wait : member.membership->stream_waits()) {
    if (wait.seconds() < kTimings.settled_wait.seconds) continue;
    Waiter waiter = Analyze(member, wait);
    waiter.guessed = waiter.on_stream = true;
    // A thread's own wait says more, unless it is this call that holds that one up.
    const bool matters = member.membership->waits().empty() ||
                         (!wait.blocked_threads().empty() && !waiter.dependency->needs().empty());
    const auto comes_first = [&](const Waiter& earlier) {
      return !earlier.hidden && Follows(wait, earlier);
    };
    waiter.hidden = !matters || !IsHeldUp(waiter) || std::ranges::any_of(waiters, comes_first);
    waiters.push_back(waiter);
  }
  // The others only queue behind it, or are the same call as torch sees it.
  const auto is_running = [](const Waiter& one) { return !one.hidden && one.wait->started(); };
  if (std::ranges::any_of(waiters, is_running)) {
    for (Waiter& waiter : waiters) waiter.hidden = !is_running(waiter);
  } else if (IsGpuBehind(waiters)) {
    // torch shows these as unfinished, but they do not wait for a peer.
    for (Waiter& waiter : waiters) waiter.hidden |= waiter.dependency->needs().empty();
  }
  return waiters;
}

bool HasQueued(const Member& peer, const Waiter& waiter) {
  const v1::Group* group = waiter.on_stream ? FindGroup(peer, *waiter.group) : nullptr;
  const v1::Call& call = waiter.wait->call();
  return group != nullptr && !IsMessage(call) && group->issued() >= call.number();
}

Waiters FirstOnStreams(const Waiters& waiters) {
  Waiters first;
  size_t begin = 0;
  for (const Waiter* waiter : waiters) {
    while (begin < first.size() && first[begin]->member != waiter->member) ++begin;
    const auto comes_first = [&](const Waiter* other) { return Follows(*waiter->wait, *other); };
    if (std::ranges::none_of(std::span(first).subspan(begin), comes_first)) first.push_back(waiter);
  }
  return first;
}

bool Follows(const v1::Wait& wait, const Waiter& earlier) {
  return std::ranges::count(wait.after(), earlier.wait->id()) > 0;
}

std::vector<int> RanksOf(const Members& members) {
  std::vector<int> ranks;
  for (const Member* member : members) {
    if (member->rank != kNoRank) ranks.push_back(member->rank);
  }
  SortUnique(ranks);
  return ranks;
}

std::vector<int> RanksOf(const Waiters& waiters) {
  Members members(waiters.size());
  std::ranges::transform(waiters, members.begin(), &Waiter::member);
  return RanksOf(members);
}

std::string SiteKey(const v1::Frame& site) { return absl::StrCat(site.file(), ":", site.line()); }

bool SameSite(const v1::Call& a, const v1::Call& b) {
  return SiteKey(a.site()) == SiteKey(b.site()) && a.origin() == b.origin();
}

const v1::Frame& UserFrame(const google::protobuf::RepeatedPtrField<v1::Frame>& frames) {
  const auto found = std::ranges::find_if(frames, &v1::Frame::user_code);
  return found == frames.end() ? v1::Frame::default_instance() : *found;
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

bool IsOnDevice(const Member& member, const v1::Wait& wait) {
  const v1::Group* group = wait.has_call() ? GroupNamed(member, wait.group()) : nullptr;
  return group != nullptr && group->on_device();
}

bool HasShortTimeout(const v1::Wait& wait) {
  return wait.has_timeout_seconds() && wait.timeout_seconds() <= kMaxShortTimeout &&
         // One that should long since have fired never will.
         wait.seconds() < (2 * wait.timeout_seconds()) + kMaxShortTimeout;
}

const Member* FindRecoverable(const Training& training) {
  const auto found = std::ranges::find_if(training.members, [](const Member& member) {
    const auto times_out = [&](const v1::Wait& wait) {
      return HasShortTimeout(wait) &&
             std::ranges::any_of(member.membership->groups(), [&](const v1::Group& group) {
               return group.on_device() && group.name() == wait.group();
             });
    };
    return !member.process->may_recover().empty() ||
           std::ranges::any_of(member.membership->waits(), times_out) ||
           std::ranges::any_of(member.membership->stream_waits(), HasShortTimeout);
  });
  return found == training.members.end() ? nullptr : &*found;
}

double ProvenIdleSeconds(const Member& member) {
  const v1::Activity& activity = member.activity();
  return activity.partly_measured() ? activity.frozen_seconds() : activity.idle_seconds();
}

bool IsBlocked(const Member& member) {
  return std::ranges::any_of(member.membership->waits(), [&](const v1::Wait& wait) {
    if (ProvenIdleSeconds(member) >= kTimings.idle.seconds)
      return wait.seconds() >= kTimings.settled_wait.seconds;
    return wait.seconds() >= kTimings.blocked_though_busy.seconds && !wait.guessed();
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
  return seconds >= options.Capped(threshold);
}

bool AnyTimesOut(const Waiters& waiters) {
  return std::ranges::any_of(waiters,
                             [](const Waiter* waiter) { return HasShortTimeout(*waiter->wait); });
}

bool AnyHasStalled(const Waiters& waiters, const Options& options) {
  return std::ranges::any_of(waiters, [&](const Waiter* waiter) {
    return IsOverlong(*waiter, options.stall_after, nullptr, options);
  });
}

}  // namespace hangdog::diagnosis
