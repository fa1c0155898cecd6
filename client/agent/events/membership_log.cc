#include "client/agent/events/membership_log.h"

#include <algorithm>
#include <utility>

namespace hangdog::agent {
namespace {

constexpr int kLatestRequests = 64;
constexpr size_t kMostDestroyedGroups = 8;

void MarkAsUsers(v1::Frame& site) { site.set_user_code(!site.file().empty()); }

}  // namespace

MembershipLog::MembershipLog(v1::Membership joining, absl::Time began,
                             const Definitions& definitions)
    : membership_(std::move(joining)),
      definitions_(&definitions),
      began_(began),
      waits_(definitions) {
  membership_.set_phase(v1::PHASE_JOINING);
  MarkAsUsers(*membership_.mutable_site());
}

void MembershipLog::Apply(const v1::Note& note, absl::Time time) {
  switch (note.event_case()) {
    case v1::Note::kJoined:
      membership_.set_phase(v1::PHASE_JOINED);
      break;
    case v1::Note::kJoinFailed:
      membership_.set_phase(v1::PHASE_JOIN_FAILED);
      *membership_.mutable_join_error() = note.join_failed();
      left_ = time;
      break;
    case v1::Note::kLeft:
      membership_.set_phase(v1::PHASE_LEFT);
      *membership_.mutable_left_at() = note.left();
      MarkAsUsers(*membership_.mutable_left_at());
      left_ = time;
      waits_.Clear();
      break;
    case v1::Note::kGroupMade:
      groups_[note.group_made().id()] =
          std::make_shared<GroupLog>(note.group_made().group(), membership_.rank(), *definitions_);
      break;
    case v1::Note::kGroupDestroyed:
      DestroyGroup(note.group_destroyed());
      break;
    case v1::Note::kCommunicatorMade:
      communicators_.Add(note.communicator_made(), *definitions_);
      break;
    case v1::Note::kCommunicatorDestroyed:
      if (communicators_.Destroy(note.communicator_destroyed()) && implied_) {
        membership_.set_phase(v1::PHASE_LEFT);
        left_ = time;
      }
      break;
    case v1::Note::kStreamStatus:
      if (const auto group = groups_.find(note.stream_status().group()); group != groups_.end()) {
        group->second->ApplyStatus(note.stream_status());
      }
      break;
    case v1::Note::kWaitBegan: {
      v1::Wait wait = note.wait_began();
      MarkAsUsers(*wait.mutable_site());
      if (wait.has_request()) {
        MarkAsUsers(*wait.mutable_request()->mutable_site());
        AddRequest(wait.request());
      }
      waits_.BeginWait(std::move(wait), time);
      break;
    }
    case v1::Note::kWaitEnded:
      waits_.EndWait(note.wait_ended().thread(), note.wait_ended().failed());
      break;
    default:
      break;
  }
}

void MembershipLog::DestroyGroup(uint32_t id) {
  const auto destroyed = [](const auto& entry) { return entry.second->description().destroyed(); };
  // The default group, which is first, is always kept.
  if (std::cmp_greater_equal(std::ranges::count_if(groups_, destroyed), kMostDestroyedGroups)) {
    groups_.erase(std::find_if(std::next(groups_.begin()), groups_.end(), destroyed));
  }
  if (const auto group = groups_.find(id); group != groups_.end()) {
    group->second->MarkDestroyed();
  }
}

void MembershipLog::AddRequest(const v1::GroupRequest& request) {
  if (membership_.requests_size() >= kLatestRequests) {
    membership_.mutable_requests()->DeleteSubrange(0, 1);
  }
  *membership_.add_requests() = request;
  membership_.set_request_count(std::max(membership_.request_count(), request.number()));
}

void MembershipLog::Apply(const HangdogEvent& event, absl::Time time) {
  switch (event.type) {
    case HANGDOG_EVENT_CALL:
      if (const auto group = groups_.find(event.group); group != groups_.end()) {
        waits_.BeginCall(group->second, event, time);
        // A call that was inferred from torch's own counter is sure of its place.
        if (event.operation == v1::OPERATION_UNSPECIFIED &&
            (event.flags & HANGDOG_FLAG_INFERRED) == 0) {
          group->second->MarkUnknownCall(event.number);
        }
        if ((event.flags & HANGDOG_FLAG_ON_DEVICE) != 0) communicators_.ExpectCallFrom(event.site);
      }
      break;
    case HANGDOG_EVENT_CALL_END:
      waits_.EndCall(event, time);
      break;
    case HANGDOG_EVENT_WAIT: {
      const auto group = groups_.find(event.group);
      waits_.BeginWait(group == groups_.end() ? nullptr : group->second, event, time);
      break;
    }
    case HANGDOG_EVENT_WAIT_END:
      waits_.EndWait(event, time);
      break;
    default:
      communicators_.Apply(event, time);
  }
}

void MembershipLog::MarkEventsLost() {
  waits_.MarkEventsLost();
  for (auto& [id, group] : groups_) group->MarkEventsLost();
  communicators_.MarkEventsLost();
}

std::vector<GroupLog*> MembershipLog::Groups() {
  std::vector<GroupLog*> groups;
  groups.reserve(groups_.size());
  for (const auto& [id, group] : groups_) groups.push_back(group.get());
  for (auto& [id, communicator] : communicators_.by_id()) groups.push_back(&communicator.group());
  return groups;
}

void MembershipLog::AddStreams(const Circumstances& circumstances, const LiveThreads& threads,
                               v1::Membership& summary) const {
  // NCCL's oldest interface does not tell a communicator's size.
  if (implied_ && !communicators_.by_id().empty())
    summary.set_world_size(communicators_.by_id().begin()->second.size());
  for (const auto& [id, group] : groups_) {
    for (v1::Wait& wait : group->StreamWaits()) *summary.add_stream_waits() = std::move(wait);
  }
  for (const auto& [id, communicator] : communicators_.by_id()) {
    communicator.Summarize(threads, summary);
    communicator.group().arrivals().Summarize(circumstances.now,
                                              *summary.mutable_groups()->rbegin());
  }
  if (circumstances.over) summary.clear_stream_waits();
  const absl::Time since =
      std::max({began_, circumstances.last_moved, circumstances.undisturbed_since});
  for (v1::Wait& wait : *summary.mutable_stream_waits()) {
    wait.set_seconds(absl::ToDoubleSeconds(circumstances.now - since));
  }
}

v1::Membership MembershipLog::Summarize(const Circumstances& circumstances,
                                        const LiveThreads& threads) const {
  v1::Membership summary = membership_;
  summary.set_began_seconds_ago(absl::ToDoubleSeconds(circumstances.now - began_));
  if (summary.phase() == v1::PHASE_LEFT || summary.phase() == v1::PHASE_JOIN_FAILED) {
    summary.set_left_seconds_ago(absl::ToDoubleSeconds(circumstances.now - left_));
  }
  for (const auto& [id, group] : groups_) {
    group->arrivals().Summarize(circumstances.now,
                                *summary.add_groups() = group->Summarize(threads));
  }
  AddStreams(circumstances, threads, summary);
  waits_.Summarize(circumstances, summary);
  return summary;
}

}  // namespace hangdog::agent
