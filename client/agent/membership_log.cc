#include "client/agent/membership_log.h"

#include <algorithm>
#include <utility>

namespace hangdog::agent {
namespace {

constexpr size_t kMostOpenCalls = 4096;
constexpr int kLatestRequests = 64;
constexpr size_t kMostDestroyedGroups = 8;
constexpr int kLargestCommunicator = 1 << 20;

bool Has(const HangdogEvent& event, HangdogEventFlag flag) { return (event.flags & flag) != 0; }

void MarkAsUsers(v1::Frame& site) { site.set_user_code(!site.file().empty()); }

}  // namespace

MembershipLog::MembershipLog(v1::Membership joining, absl::Time began,
                             const Definitions& definitions)
    : membership_(std::move(joining)), definitions_(&definitions), began_(began) {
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
      waits_.clear();
      open_.clear();
      break;
    case v1::Note::kGroupMade:
      groups_[note.group_made().id()] =
          std::make_shared<GroupLog>(note.group_made().group(), membership_.rank(), *definitions_);
      break;
    case v1::Note::kGroupDestroyed: {
      const auto destroyed = [](const auto& entry) {
        return entry.second->description().destroyed();
      };
      // The default group, which is first, is always kept.
      if (std::cmp_greater_equal(std::ranges::count_if(groups_, destroyed), kMostDestroyedGroups)) {
        groups_.erase(std::find_if(std::next(groups_.begin()), groups_.end(), destroyed));
      }
      if (const auto group = groups_.find(note.group_destroyed()); group != groups_.end()) {
        group->second->MarkDestroyed();
      }
      break;
    }
    case v1::Note::kCommunicatorMade:
      AddCommunicator(note.communicator_made());
      break;
    case v1::Note::kCommunicatorDestroyed:
      DestroyCommunicator(note.communicator_destroyed(), time);
      break;
    case v1::Note::kStreamStatus:
      if (const auto group = groups_.find(note.stream_status().group()); group != groups_.end()) {
        group->second->ApplyStatus(note.stream_status());
      }
      break;
    case v1::Note::kWaitBegan: {
      WaitRecord& record = waits_[note.wait_began().thread()];
      record = {.wait = note.wait_began(), .since = time};
      record.wait.set_id(++last_wait_id_);
      MarkAsUsers(*record.wait.mutable_site());
      if (record.wait.has_request()) {
        MarkAsUsers(*record.wait.mutable_request()->mutable_site());
        AddRequest(record.wait.request());
      }
      break;
    }
    case v1::Note::kWaitEnded:
      EndWait(note.wait_ended().thread(), note.wait_ended().failed());
      break;
    default:
      break;
  }
}

void MembershipLog::AddCommunicator(const v1::Note::Communicator& about) {
  // Of a process that drives several GPUs, only the first is followed.
  const auto is_twin = [&](const auto& entry) {
    return entry.second.about().hash() == about.hash();
  };
  if (about.rank() < 0 || std::max(about.rank(), about.size()) > kLargestCommunicator ||
      std::ranges::any_of(communicators_, is_twin)) {
    return;
  }
  communicators_.try_emplace(about.id(), about, *definitions_);
}

void MembershipLog::DestroyCommunicator(uint32_t id, absl::Time time) {
  const auto is_destroyed = [](auto& entry) {
    return entry.second.group().description().destroyed();
  };
  if (std::cmp_greater_equal(std::ranges::count_if(communicators_, is_destroyed),
                             kMostDestroyedGroups)) {
    communicators_.erase(
        std::find_if(std::next(communicators_.begin()), communicators_.end(), is_destroyed));
  }
  const auto found = communicators_.find(id);
  if (found == communicators_.end()) return;
  found->second.group().MarkDestroyed();
  if (implied_ && std::ranges::all_of(communicators_, is_destroyed)) {
    membership_.set_phase(v1::PHASE_LEFT);
    left_ = time;
  }
}

void MembershipLog::ApplyFromNccl(const HangdogEvent& event, absl::Time time) {
  const auto communicator = communicators_.find(event.group);
  if (communicator == communicators_.end()) return;
  communicator->second.Apply(event, site_for_nccl_, time);
  if (event.type == HANGDOG_EVENT_QUEUED && !Has(event, HANGDOG_FLAG_UNTRACKED)) site_for_nccl_ = 0;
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
      BeginCall(event, time);
      break;
    case HANGDOG_EVENT_CALL_END:
      EndCall(event, time);
      break;
    case HANGDOG_EVENT_WAIT:
      BeginWait(event, time);
      break;
    case HANGDOG_EVENT_WAIT_END: {
      // The end of an inferred wait is noticed late, when a real one may have begun.
      const auto wait = waits_.find(event.thread);
      if (wait != waits_.end() && wait->second.inferred == Has(event, HANGDOG_FLAG_INFERRED)) {
        if (!Has(event, HANGDOG_FLAG_FAILED)) TimeWait(wait->second, time);
        EndWait(event.thread, Has(event, HANGDOG_FLAG_FAILED));
      }
      break;
    }
    default:
      ApplyFromNccl(event, time);
  }
}

void MembershipLog::BeginCall(const HangdogEvent& event, absl::Time time) {
  const auto group = groups_.find(event.group);
  if (group == groups_.end()) return;
  last_call_ = open_[event.call] = {group->second, group->second->Add(event, time)};
  last_call_time_ = time;
  if (Has(event, HANGDOG_FLAG_ON_DEVICE)) site_for_nccl_ = event.site;
  failed_wait_.reset();
  if (open_.size() > kMostOpenCalls) open_.erase(open_.begin());
}

void MembershipLog::EndCall(const HangdogEvent& event, absl::Time time) {
  const auto node = open_.extract(event.call);
  if (node.empty()) return;
  const KnownCall& call = node.mapped();
  if (Has(event, HANGDOG_FLAG_RETRACTED)) {
    call.record->state = v1::CALL_STATE_UNTRACKED;
    call.group->Retract(*call.record);
  } else if (Has(event, HANGDOG_FLAG_FAILED)) {
    call.record->state = v1::CALL_STATE_FAILED;
  } else if (Has(event, HANGDOG_FLAG_UNTRACKED)) {
    call.record->state = v1::CALL_STATE_UNTRACKED;
  } else {
    call.record->state = v1::CALL_STATE_DONE;
    if (event.peer >= 0) call.group->FoundSource(*call.record, event.peer);
    for (const auto& [thread, wait] : waits_) {
      if (wait.call.record == call.record) TimeWait(wait, time);
    }
  }
  std::erase_if(waits_, [&](const auto& entry) { return entry.second.call.record == call.record; });
}

void MembershipLog::BeginWait(const HangdogEvent& event, absl::Time time) {
  const auto call = open_.find(event.call);
  const bool inferred = Has(event, HANGDOG_FLAG_INFERRED);
  const auto present = waits_.find(event.thread);
  if (call == open_.end() || (inferred && present != waits_.end() && !present->second.inferred)) {
    return;
  }
  WaitRecord& record = waits_[event.thread];
  record = {.call = call->second, .since = time, .inferred = inferred};
  record.wait.set_id(++last_wait_id_);
  record.wait.set_kind(v1::WAIT_KIND_CALL);
  record.wait.set_thread(event.thread);
  record.wait.set_guessed(Has(event, HANGDOG_FLAG_GUESSED));
  *record.wait.mutable_site() = definitions_->Site(event.site);
  if (event.tag > 0) record.wait.set_timeout_seconds(event.tag / 1000.0);
}

void MembershipLog::EndWait(int32_t thread, bool failed) {
  auto node = waits_.extract(thread);
  if (failed && !node.empty()) failed_wait_ = std::move(node.mapped());
}

void MembershipLog::TimeWait(const WaitRecord& wait, absl::Time ended) {
  // An inferred wait is noticed late, and one for a GPU's call ends once that is queued.
  if (wait.inferred || wait.call.record == nullptr) return;
  const HangdogEvent& call = wait.call.record->event;
  if (IsMessage(call) || Has(call, HANGDOG_FLAG_ON_DEVICE)) return;
  wait.call.group->arrivals().NoteWait(call.number, wait.since, ended);
}

void MembershipLog::MarkEventsLost() {
  for (auto& [id, call] : open_) call.record->state = v1::CALL_STATE_UNTRACKED;
  open_.clear();
  std::erase_if(waits_, [](const auto& entry) { return entry.second.call.record != nullptr; });
  for (auto& [id, group] : groups_) group->MarkEventsLost();
  for (auto& [id, communicator] : communicators_) communicator.MarkEventsLost();
}

void MembershipLog::RestartWait(int32_t thread, absl::Time time) {
  if (const auto wait = waits_.find(thread); wait != waits_.end()) wait->second.since = time;
}

std::vector<MembershipLog::WaitingThread> MembershipLog::WaitingThreads() const {
  std::vector<WaitingThread> threads;
  threads.reserve(waits_.size());
  for (const auto& [thread, record] : waits_) {
    // Inside a call to NCCL, a thread that computes is spinning.
    const bool in_nccl =
        record.call.record != nullptr && Has(record.call.record->event, HANGDOG_FLAG_ON_DEVICE);
    threads.push_back({thread, record.inferred && !in_nccl});
  }
  return threads;
}

std::vector<GroupLog*> MembershipLog::Groups() {
  std::vector<GroupLog*> groups;
  groups.reserve(groups_.size());
  for (const auto& [id, group] : groups_) groups.push_back(group.get());
  for (auto& [id, communicator] : communicators_) groups.push_back(&communicator.group());
  return groups;
}

v1::Wait MembershipLog::Describe(const WaitRecord& record,
                                 const Circumstances& circumstances) const {
  v1::Wait wait = record.wait;
  const absl::Time since = std::max(record.since, circumstances.undisturbed_since);
  wait.set_seconds(std::max(0.0, absl::ToDoubleSeconds(circumstances.now - since)));
  const auto inherit_timeout = [&wait](const auto& from) {
    if (!wait.has_timeout_seconds() && from.has_timeout_seconds()) {
      wait.set_timeout_seconds(from.timeout_seconds());
    }
  };
  if (record.call.record != nullptr) {
    wait.set_group(record.call.group->description().name());
    *wait.mutable_call() = record.call.group->Describe(*record.call.record);
    inherit_timeout(record.call.group->description());
  } else if (wait.kind() == v1::WAIT_KIND_JOIN) {
    inherit_timeout(membership_);
  }
  inherit_timeout(record.wait.request());
  return wait;
}

std::optional<MembershipLog::WaitRecord> MembershipLog::BrokenWait(
    const Circumstances& circumstances) const {
  if (failed_wait_ || !circumstances.over) return failed_wait_;
  if (!waits_.empty()) return waits_.begin()->second;
  if (last_call_.record == nullptr) return std::nullopt;
  // A wait in C++ that fails looks like one that has ended.
  WaitRecord guess{.call = last_call_, .since = last_call_time_};
  guess.wait.set_kind(v1::WAIT_KIND_CALL);
  guess.wait.set_thread(last_call_.record->event.thread);
  guess.wait.set_guessed(true);
  *guess.wait.mutable_site() = definitions_->Site(last_call_.record->event.site);
  return guess;
}

void MembershipLog::AddStreams(const Circumstances& circumstances, const LiveThreads& threads,
                               v1::Membership& summary) const {
  // NCCL's oldest interface does not tell a communicator's size.
  if (implied_ && !communicators_.empty())
    summary.set_world_size(communicators_.begin()->second.size());
  for (const auto& [id, group] : groups_) {
    for (v1::Wait& wait : group->StreamWaits()) *summary.add_stream_waits() = std::move(wait);
  }
  for (const auto& [id, communicator] : communicators_) {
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
  for (const auto& [thread, record] : waits_) {
    if (circumstances.over || (record.inferred && circumstances.gil_held)) continue;
    *summary.add_waits() = Describe(record, circumstances);
  }
  if (const auto broken = BrokenWait(circumstances)) {
    *summary.mutable_broken_wait() = Describe(*broken, circumstances);
  }
  return summary;
}

}  // namespace hangdog::agent
