#include "client/agent/events/membership_log.h"

#include <algorithm>
#include <utility>

#include "common/base/timings.h"
#include "proto/util/process.h"
#include "proto/util/rank_blocks.h"

namespace hangdog::agent {
namespace {

constexpr int kLatestRequests = 64;
constexpr int kMaxCommunicatorSize = 1 << 20;

void MarkAsUsers(v1::Frame& site) { site.set_user_code(!site.file().empty()); }

GroupLog& LogOf(const Counted<GroupLog>& group) { return *group; }
GroupLog& LogOf(CommunicatorLog& communicator) { return communicator.group(); }

// For groups or communicators. The first, which is the world's, and a few of the latest stay
// listed. Returns whether that was the last in use.
bool Destroy(auto& by_id, uint32_t id) {
  const auto destroyed = [](auto& entry) { return LogOf(entry.second).description().destroyed(); };
  if (std::ranges::count_if(by_id, destroyed) >= kMaxDestroyedGroups) {
    by_id.erase(std::find_if(std::next(by_id.begin()), by_id.end(), destroyed));
  }
  const auto found = by_id.find(id);
  if (found == by_id.end()) return false;
  LogOf(found->second).MarkDestroyed();
  return std::ranges::all_of(by_id, destroyed);
}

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
      SetPhase(v1::PHASE_JOINED, time);
      break;
    case v1::Note::kJoinFailed:
      SetPhase(v1::PHASE_JOIN_FAILED, time);
      break;
    case v1::Note::kLeft:
      MarkAsUsers(*membership_.mutable_left_at() = note.left());
      waits_.Clear();
      streams_.Clear();
      SetPhase(v1::PHASE_LEFT, time);
      break;
    case v1::Note::kGroupMade:
      AddGroup(note.group_made());
      break;
    case v1::Note::kGroupDestroyed:
      Destroy(groups_, note.group_destroyed());
      break;
    case v1::Note::kGroupShared:
      if (const auto group = FindGroup(note.group_shared()); group != nullptr)
        group->MarkOrderUnsure();
      break;
    case v1::Note::kCommunicatorMade:
      AddCommunicator(note.communicator_made());
      break;
    case v1::Note::kCommunicatorDestroyed:
      if (Destroy(communicators_, note.communicator_destroyed()) && implied_) {
        SetPhase(v1::PHASE_LEFT, time);
      }
      break;
    case v1::Note::kStreamStatus:
      if (const auto group = FindGroup(note.stream_status().group()); group != nullptr) {
        group->NoteChange();
        group->SetError(note.stream_status().error());
        streams_.ApplyStatus(*group, note.stream_status(), time);
      }
      break;
    case v1::Note::kSynchronizing:
      streams_.SetSynchronizing(note.synchronizing());
      break;
    case v1::Note::kWaitBegan: {
      v1::Wait wait = note.wait_began();
      MarkAsUsers(*wait.mutable_site());
      if (wait.has_request()) {
        MarkAsUsers(*wait.mutable_request()->mutable_site());
        PackListedRanks(*wait.mutable_request());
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

void MembershipLog::SetPhase(v1::Phase phase, absl::Time time) {
  membership_.set_phase(phase);
  phase_began_ = time;
}

void MembershipLog::AddGroup(const v1::Note::GroupMade& made) {
  v1::Group group = made.group();
  for (const auto& [id, earlier] : groups_) {
    const v1::Group& about = earlier->description();
    if (about.name() == group.name() && about.destroyed())
      group.set_generation(about.generation() + 1);
  }
  const int size =
      group.listed_ranks().empty() ? membership_.world_size() : group.listed_ranks_size();
  PackListedRanks(group);
  // No verdict shows it, and it would be half of what an idle group adds to a report.
  group.clear_site();
  groups_[made.id()] =
      Counted<GroupLog>::Make(std::move(group), membership_.rank(), size, *definitions_);
}

void MembershipLog::AddCommunicator(const v1::Note::Communicator& about) {
  if (about.rank() < 0 || std::max(about.rank(), about.size()) > kMaxCommunicatorSize) return;
  // Of a process that drives several GPUs, only the first is followed.
  for (const auto& [id, other] : communicators_) {
    if (other.about().hash() == about.hash()) return;
  }
  communicators_.try_emplace(about.id(), about, *definitions_);
}

Counted<GroupLog> MembershipLog::FindGroup(uint32_t id) const {
  const auto found = groups_.find(id);
  return found == groups_.end() ? nullptr : found->second;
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
      ApplyCall(FindGroup(event.group), event, time);
      break;
    case HANGDOG_EVENT_CALL_END:
      if (Has(event, HANGDOG_FLAG_ENDS_WAIT)) waits_.EndWait(event);
      waits_.EndCall(event);
      if (Has(event, HANGDOG_FLAG_FAILED)) streams_.Remove(event.call);
      break;
    case HANGDOG_EVENT_SPLITS:
      splits_ = event;
      break;
    case HANGDOG_EVENT_STREAM_WAIT:
      streams_.AddStreamWait(event);
      break;
    case HANGDOG_EVENT_WAIT:
      waits_.BeginWait(FindGroup(event.group), event, time);
      break;
    case HANGDOG_EVENT_WAIT_END:
      waits_.EndWait(event);
      break;
    default:
      ApplyNcclEvent(event, time);
      break;
  }
}

void MembershipLog::ApplyCall(const Counted<GroupLog>& group, const HangdogEvent& event,
                              absl::Time time) {
  if (group == nullptr) return;
  Counted<CallRecord> record = waits_.BeginCall(group, event, time);
  if (splits_.type == HANGDOG_EVENT_SPLITS && splits_.call == event.call) {
    record->splits = {splits_.number, static_cast<uint64_t>(splits_.signature.elements)};
  }
  // A call that was inferred from torch's own counter is sure of its place.
  if (event.signature.operation == operation::kUnspecified && !Has(event, HANGDOG_FLAG_INFERRED)) {
    group->MarkUnknownCall(event.number);
  }
  if (!Has(event, HANGDOG_FLAG_ON_DEVICE)) return;
  device_call_site_ = event.site;
  streams_.Add(group, std::move(record), time);
}

void MembershipLog::ApplyNcclEvent(const HangdogEvent& event, absl::Time time) {
  const auto communicator = communicators_.find(event.group);
  if (communicator == communicators_.end()) return;
  communicator->second.Apply(event, device_call_site_, time);
  streams_.NoteProgress(time);
  if (event.type == HANGDOG_EVENT_QUEUED && !Has(event, HANGDOG_FLAG_UNTRACKED))
    device_call_site_ = 0;
}

void MembershipLog::MarkEventsLost() {
  waits_.MarkEventsLost();
  streams_.Clear();
  for (auto& [id, group] : groups_) group->MarkEventsLost();
  for (auto& [id, communicator] : communicators_) communicator.MarkEventsLost();
}

std::vector<GroupLog*> MembershipLog::Groups() {
  std::vector<GroupLog*> groups;
  groups.reserve(groups_.size() + communicators_.size());
  for (const auto& [id, group] : groups_) groups.push_back(group.get());
  for (auto& [id, communicator] : communicators_) groups.push_back(&communicator.group());
  return groups;
}

v1::Membership MembershipLog::Summarize(const ProcessState& state,
                                        const LiveThreads& threads) const {
  v1::Membership summary = membership_;
  summary.set_began_seconds_ago(absl::ToDoubleSeconds(state.now - began_));
  if (summary.phase() == v1::PHASE_LEFT || summary.phase() == v1::PHASE_JOIN_FAILED) {
    summary.set_left_seconds_ago(absl::ToDoubleSeconds(state.now - phase_began_));
  }
  for (const auto& [id, group] : groups_) *summary.add_groups() = group->Summarize(threads);
  const absl::Time progressed = std::max({began_, streams_.last_progress(), state.watched_since});
  const absl::Duration still_for = state.now - std::max(progressed, state.last_moved);
  summary.set_streams_idle_seconds(absl::ToDoubleSeconds(state.now - progressed));
  streams_.Summarize(waits_.AwaitedOnDevice(), state.over || still_for >= kTimings.idle, summary);
  // NCCL's oldest interface does not tell a communicator's size.
  if (implied_ && !communicators_.empty())
    summary.set_world_size(communicators_.begin()->second.size());
  for (const auto& [id, communicator] : communicators_) {
    communicator.Summarize(threads, summary);
  }
  if (state.over) summary.mutable_broken_stream_waits()->Swap(summary.mutable_stream_waits());
  for (v1::Wait& wait : *summary.mutable_stream_waits())
    wait.set_seconds(absl::ToDoubleSeconds(still_for));
  waits_.Summarize(state, summary);
  return summary;
}

}  // namespace hangdog::agent
