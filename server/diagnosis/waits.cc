#include "server/diagnosis/waits.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <utility>

#include "server/diagnosis/streams.h"

namespace hangdog::diagnosis {
namespace {

using job::Member;
using job::Training;

constexpr double kLongestShortTimeout = 60;
// A blocked rank's loader or logger may stay busy for good.
constexpr double kBlockedThoughBusySeconds = 3;

// Whether a peer has made the matching call; nothing if that cannot be told.
using Answer = std::optional<bool>;

const v1::Channel& ChannelOf(const v1::Group& group, std::optional<int> peer, int tag) {
  const auto found = std::ranges::find_if(group.channels(), [&](const v1::Channel& channel) {
    return channel.tag() == tag &&
           (peer ? channel.has_peer() && channel.peer() == *peer : !channel.has_peer());
  });
  return found == group.channels().end() ? v1::Channel::default_instance() : *found;
}

bool IsConnecting(const Member& peer, const v1::Group& group) {
  return std::ranges::any_of(peer.membership->stream_waits(), [&](const v1::Wait& wait) {
    return wait.kind() == v1::WAIT_KIND_CONNECT && wait.group() == group.name();
  });
}

Answer HasAnswered(const Waiter& waiter, const v1::Call& call, const Member& peer) {
  const Member& member = *waiter.member;
  const v1::Group& mine = *waiter.group;
  const v1::Group* theirs = FindGroup(peer, mine);
  if (theirs == nullptr) return false;
  if (waiter.wait->kind() == v1::WAIT_KIND_CONNECT) {
    return IsConnecting(peer, mine) || (!IsMessage(call) && theirs->issued() >= call.number());
  }
  if (!IsMessage(call)) {
    const bool by_start = waiter.wait->started() && theirs->has_started() && !peer.gone();
    if ((by_start ? theirs->started() : theirs->issued()) >= call.number()) return true;
    return theirs->issued_unsure() ? Answer() : Answer(false);
  }
  if (mine.channels_unsure() || theirs->channels_unsure()) return std::nullopt;
  const v1::Channel& channel = ChannelOf(*theirs, member.rank, call.tag());
  if (call.operation() == v1::OPERATION_SEND) {
    return channel.recvs() + ChannelOf(*theirs, std::nullopt, call.tag()).recvs() >= call.number();
  }
  if (call.has_peer()) return channel.sends() >= call.number();
  return channel.sends() > ChannelOf(mine, peer.rank, call.tag()).recvs();
}

bool HasRequested(const Member& member, const v1::GroupRequest& request, const Member& peer) {
  if (request.number() > 0) return peer.membership->request_count() >= request.number();
  const auto count = [&](const Member& who) {
    return std::ranges::count_if(who.membership->requests(), [&](const v1::GroupRequest& other) {
      return other.number() == 0 && std::ranges::equal(other.ranks(), request.ranks());
    });
  };
  return count(peer) >= count(member);
}

template <typename Ask>
void Poll(const Training& training, std::vector<int> ranks, Ask ask, Waiter& waiter) {
  std::erase(ranks, waiter.member->rank);
  waiter.party = std::move(ranks);
  for (const int rank : waiter.party) {
    const Member* peer = training.Find(rank);
    const Answer answered = peer == nullptr ? Answer() : ask(*peer);
    if (!answered) {
      waiter.unseen.push_back(rank);
    } else if (!*answered) {
      waiter.needs.push_back(rank);
    }
  }
}

void AnalyzeCall(const Training& training, const v1::Group& group, const v1::Call& call,
                 Waiter& waiter) {
  const bool message = IsMessage(call);
  waiter.group = &group;
  Poll(
      training,
      message && call.has_peer() ? std::vector<int>{call.peer()} : RanksOf(training, group),
      [&](const Member& peer) { return HasAnswered(waiter, call, peer); }, waiter);
  // A rank passes a call with a root as soon as its own part is done.
  waiter.needs_only_some = message != call.has_peer();
  const bool from_root =
      call.operation() == v1::OPERATION_BROADCAST || call.operation() == v1::OPERATION_SCATTER;
  if (from_root && call.has_peer() && std::ranges::count(waiter.needs, call.peer()) > 0) {
    waiter.needs = {call.peer()};
    waiter.needs_only_some = false;
  }
  if (waiter.wait->kind() == v1::WAIT_KIND_CONNECT && message) {
    // NCCL has not said which of them is the peer.
    if (waiter.needs.size() > 1) waiter.unseen = std::exchange(waiter.needs, {});
    return;
  }
  const bool one_has_sent = waiter.needs.size() + waiter.unseen.size() < waiter.party.size();
  if (message && one_has_sent) waiter.needs = waiter.unseen = {};
}

// To destroy a group is to wait for its pending calls.
void AnalyzeDestroy(const Training& training, Waiter& waiter) {
  waiter.guessed = true;
  for (const v1::Group& group : waiter.member->membership->groups()) {
    const auto call = std::ranges::find(group.calls(), v1::CALL_STATE_PENDING, &v1::Call::state);
    if (call == group.calls().end()) continue;
    AnalyzeCall(training, group, *call, waiter);
    return;
  }
}

}  // namespace

Waiter Analyze(const Training& training, const Member& member, const v1::Wait& wait) {
  Waiter waiter{.member = &member, .wait = &wait, .guessed = wait.guessed()};
  const v1::Group world;
  if (wait.has_call()) {
    const auto groups = std::views::reverse(member.membership->groups());
    const auto group = std::ranges::find(groups, wait.group(), &v1::Group::name);
    if (group != groups.end()) AnalyzeCall(training, *group, wait.call(), waiter);
  } else if (wait.kind() == v1::WAIT_KIND_NEW_GROUP) {
    const v1::GroupRequest& request = wait.request();
    waiter.guessed = request.number() == 0;
    Poll(
        training,
        request.waits_for_world()
            ? RanksOf(training, world)
            : std::vector<int>(request.ranks().begin(), request.ranks().end()),
        [&](const Member& peer) -> Answer { return HasRequested(member, request, peer); }, waiter);
  } else if (wait.kind() == v1::WAIT_KIND_JOIN) {
    Poll(training, RanksOf(training, world), [](const Member&) { return Answer(true); }, waiter);
  } else {
    AnalyzeDestroy(training, waiter);
  }
  return waiter;
}

WaitGraph::WaitGraph(const Training& training) {
  for (const Member& member : training.members) {
    if (member.gone() || member.frozen() || member.lost()) continue;
    for (const v1::Wait& wait : member.membership->waits()) {
      waiters_.push_back(Analyze(training, member, wait));
    }
    if (member.membership->waits().empty()) {
      std::ranges::move(StreamWaiters(training, member), std::back_inserter(waiters_));
    }
  }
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

bool IsMessage(const v1::Call& call) {
  return call.operation() == v1::OPERATION_SEND || call.operation() == v1::OPERATION_RECV;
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

bool IsOverlong(const Waiter& waiter, double threshold, const Member* awaited,
                const Options& options) {
  // A thread may listen for good while the others make calls.
  const bool listens = waiter.wait->call().operation() == v1::OPERATION_RECV && !waiter.on_stream;
  double seconds = waiter.seconds();
  if (listens) seconds = std::min(seconds, waiter.member->activity().network_idle_seconds() + 1);
  if (seconds >= options.abort_after) return true;
  const auto learnt = options.allowances.find(SiteKey(waiter.wait->site()));
  if (learnt != options.allowances.end() && seconds < learnt->second) return false;
  for (const Member* member : {waiter.member, awaited}) {
    if (member == nullptr) continue;
    const v1::Process& process = *member->process;
    if (process.expectation().elapsed_seconds() < process.expectation().allowed_seconds()) {
      return false;
    }
    if (process.has_expectation_ended_seconds_ago()) {
      seconds = std::min(seconds, process.expectation_ended_seconds_ago());
    }
  }
  return seconds >= threshold;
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
  std::ranges::sort(finding.waits);
  const auto repeats = std::ranges::unique(finding.waits);
  finding.waits.erase(repeats.begin(), repeats.end());
}

}  // namespace hangdog::diagnosis
