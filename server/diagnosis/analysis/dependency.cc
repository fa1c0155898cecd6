#include "server/diagnosis/analysis/dependency.h"

#include <algorithm>
#include <utility>

namespace hangdog::diagnosis {
namespace {

// Nothing if it cannot be told.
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

Answer HasMadeCall(const Member& member, const v1::Wait& wait, const v1::Group& mine,
                   const v1::Call& call, const Member& peer) {
  const v1::Group* theirs = FindGroup(peer, mine);
  if (theirs == nullptr) return false;
  if (wait.kind() == v1::WAIT_KIND_CONNECT) {
    return IsConnecting(peer, mine) || (!IsMessage(call) && theirs->issued() >= call.number());
  }
  // The call's place among the peer's is not known.
  if (call.number() == 0) return std::nullopt;
  if (!IsMessage(call)) {
    if (mine.issued_unsure()) return std::nullopt;
    const bool by_start = wait.started() && theirs->has_started() && !peer.gone();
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

// How many of the member's requests count towards this one.
int64_t CountRequests(const Member& member, const v1::GroupRequest& request) {
  if (request.number() > 0) return member.membership->request_count();
  return std::ranges::count_if(member.membership->requests(), [&](const v1::GroupRequest& other) {
    return other.number() == 0 && std::ranges::equal(other.ranks(), request.ranks());
  });
}

int64_t RequestsNeeded(const Member& member, const v1::GroupRequest& request) {
  return request.number() > 0 ? request.number() : CountRequests(member, request);
}

}  // namespace

bool IsMessage(const v1::Call& call) {
  return call.operation() == v1::OPERATION_SEND || call.operation() == v1::OPERATION_RECV;
}

std::optional<Dependency::Key> Dependency::SharedKey() const {
  const bool by_channel =
      call_ != nullptr && IsMessage(*call_) && wait_->kind() != v1::WAIT_KIND_CONNECT;
  // Peers() leaves out the member that it is for, which matters only if that would be needed.
  if (by_channel || alone() || HasArrived(*member_) != true) return std::nullopt;
  if (call_ != nullptr) {
    return Key(participants_, group_->name(), wait_->kind(), call_->number(), call_->operation(),
               call_->has_peer() ? call_->peer() : kNoRank, wait_->started());
  }
  const v1::GroupRequest& request = wait_->request();
  return Key(participants_, "", wait_->kind(), RequestsNeeded(*member_, request), request.number(),
             0, false);
}

bool Dependency::alone() const {
  return participants_->empty() ||
         (participants_->size() == 1 && participants_->front() == member_->rank);
}

Answer Dependency::HasArrived(const Member& peer) const {
  if (call_ != nullptr) return HasMadeCall(*member_, *wait_, *group_, *call_, peer);
  if (wait_->kind() != v1::WAIT_KIND_NEW_GROUP) return true;
  return CountRequests(peer, wait_->request()) >= RequestsNeeded(*member_, wait_->request());
}

const Dependency::PeerStates& Dependency::Peers() const {
  if (peers_) return *peers_;
  PeerStates& peers = peers_.emplace(PeerStates());
  for (const int rank : *participants_) {
    if (rank == member_->rank) continue;
    const Member* peer = training_->Find(rank);
    const Answer arrived = peer == nullptr ? Answer() : HasArrived(*peer);
    if (!arrived) {
      peers.unseen.push_back(rank);
    } else if (!*arrived) {
      peers.needs.push_back(rank);
    } else {
      ++peers.arrived;
    }
  }
  if (call_ != nullptr) NarrowToCall(peers);
  return peers;
}

void Dependency::NarrowToCall(PeerStates& peers) const {
  const v1::Call& call = *call_;
  const bool message = IsMessage(call);
  // A rank passes a call with a root as soon as its own part is done.
  peers.needs_only_some = message != call.has_peer();
  const bool from_root =
      call.operation() == v1::OPERATION_BROADCAST || call.operation() == v1::OPERATION_SCATTER;
  if (from_root && call.has_peer() && std::ranges::count(peers.needs, call.peer()) > 0) {
    peers.needs = {call.peer()};
    peers.needs_only_some = false;
  }
  if (wait_->kind() == v1::WAIT_KIND_CONNECT && message) {
    // NCCL has not said which of them is the peer.
    if (peers.needs.size() > 1) peers.unseen = std::exchange(peers.needs, {});
  } else if (message && peers.arrived > 0) {
    peers = {.needs_only_some = peers.needs_only_some};
  }
}

}  // namespace hangdog::diagnosis
