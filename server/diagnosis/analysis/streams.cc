#include "server/diagnosis/analysis/streams.h"

#include <algorithm>
#include <functional>

namespace hangdog::diagnosis {
namespace {

using membership::Member;

bool IsUnfinished(const v1::Wait& wait) { return wait.call().state() == v1::CALL_STATE_PENDING; }

bool HasUnfinishedCall(const Member& peer, const std::string& group) {
  return std::ranges::any_of(peer.membership->stream_waits(), [&](const v1::Wait& wait) {
    return wait.group() == group && IsUnfinished(wait);
  });
}

}  // namespace

// A call that all have queued is only held up once the GPU has begun it, where that can be seen.
// NCCL can lose the end of a call, so the word of one rank is not enough.
bool StreamReader::IsHeldUpOnAll(const Waiter& waiter) {
  const v1::Wait& wait = *waiter.wait;
  const bool begun =
      wait.started() || !waiter.group->has_started() || wait.kind() == v1::WAIT_KIND_CONNECT;
  const auto is_held_up = [&](int rank) {
    const Member* peer = training_.Find(rank);
    return peer == nullptr || peer->gone() || peer->frozen() ||
           HasUnfinishedCall(*peer, wait.group());
  };
  return IsUnfinished(wait) && begun && unfinished_on_all_.Of(*waiter.hold, [&] {
    return std::ranges::all_of(waiter.hold->party(), is_held_up);
  });
}

bool StreamReader::IsHeldUp(const Waiter& waiter) {
  const v1::Call& call = waiter.wait->call();
  // NCCL drops a collective of no elements.
  if (waiter.group == nullptr || (call.has_elements() && call.elements() == 0)) return false;
  if (waiter.hold->needs().empty()) return IsHeldUpOnAll(waiter);
  // A small broadcast or send can complete before its peer has come.
  return call.state() != v1::CALL_STATE_DONE || !call.has_peer();
}

std::vector<Waiter> StreamReader::WaitersOf(const Member& member) {
  std::vector<Waiter> waiters;
  for (const v1::Wait& wait : member.membership->stream_waits()) {
    if (wait.seconds() < kSettledSeconds) continue;
    Waiter waiter = waits_.Analyze(member, wait);
    waiter.guessed = waiter.on_stream = true;
    if (IsHeldUp(waiter)) waiters.push_back(waiter);
  }
  // The others only queue behind it, or are the same call as torch sees it.
  const auto is_running = [](const Waiter& waiter) { return waiter.wait->started(); };
  if (std::ranges::any_of(waiters, is_running)) std::erase_if(waiters, std::not_fn(is_running));
  return waiters;
}

bool HasQueued(const Member& peer, const Waiter& waiter) {
  const v1::Group* group = waiter.on_stream ? FindGroup(peer, *waiter.group) : nullptr;
  const v1::Call& call = waiter.wait->call();
  return group != nullptr && !IsMessage(call) && group->issued() >= call.number();
}

}  // namespace hangdog::diagnosis
