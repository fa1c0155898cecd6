#include "server/diagnosis/analysis/hold.h"

#include <algorithm>
#include <utility>

namespace hangdog::diagnosis {
namespace {

using membership::Member;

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

Answer HasAnswered(const Member& member, const v1::Wait& wait, const v1::Group& mine,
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

std::optional<Hold::Key> Hold::SharedKey() const {
  const bool by_channel =
      call_ != nullptr && IsMessage(*call_) && wait_->kind() != v1::WAIT_KIND_CONNECT;
  // A poll leaves out the member that it is for, which matters only if that would be needed.
  if (by_channel || solitary() || HasCome(*member_) != true) return std::nullopt;
  if (call_ != nullptr) {
    return Key(party_, group_->name(), wait_->kind(), call_->number(), call_->operation(),
               call_->has_peer() ? call_->peer() : kNoRank, wait_->started());
  }
  const v1::GroupRequest& request = wait_->request();
  return Key(party_, "", wait_->kind(), RequestsNeeded(*member_, request), request.number(), 0,
             false);
}

bool Hold::solitary() const {
  return party_->empty() || (party_->size() == 1 && party_->front() == member_->rank);
}

std::optional<bool> Hold::HasCome(const Member& peer) const {
  if (call_ != nullptr) return HasAnswered(*member_, *wait_, *group_, *call_, peer);
  if (wait_->kind() != v1::WAIT_KIND_NEW_GROUP) return true;
  return CountRequests(peer, wait_->request()) >= RequestsNeeded(*member_, wait_->request());
}

const Hold::Poll& Hold::Polled() const {
  if (poll_) return *poll_;
  Poll& poll = poll_.emplace(Poll());
  for (const int rank : *party_) {
    if (rank == member_->rank) continue;
    const Member* peer = training_->Find(rank);
    const Answer came = peer == nullptr ? Answer() : HasCome(*peer);
    if (!came) {
      poll.unseen.push_back(rank);
    } else if (!*came) {
      poll.needs.push_back(rank);
    } else {
      ++poll.came;
    }
  }
  if (call_ != nullptr) NarrowToCall(poll);
  return poll;
}

void Hold::NarrowToCall(Poll& poll) const {
  const v1::Call& call = *call_;
  const bool message = IsMessage(call);
  // A rank passes a call with a root as soon as its own part is done.
  poll.needs_only_some = message != call.has_peer();
  const bool from_root =
      call.operation() == v1::OPERATION_BROADCAST || call.operation() == v1::OPERATION_SCATTER;
  if (from_root && call.has_peer() && std::ranges::count(poll.needs, call.peer()) > 0) {
    poll.needs = {call.peer()};
    poll.needs_only_some = false;
  }
  if (wait_->kind() == v1::WAIT_KIND_CONNECT && message) {
    // NCCL has not said which of them is the peer.
    if (poll.needs.size() > 1) poll.unseen = std::exchange(poll.needs, {});
  } else if (message && poll.came > 0) {
    poll = {.needs_only_some = poll.needs_only_some};
  }
}

}  // namespace hangdog::diagnosis
