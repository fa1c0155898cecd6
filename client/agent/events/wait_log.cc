#include "client/agent/events/wait_log.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace hangdog::agent {
namespace {

constexpr size_t kMaxCallsNotWaitedFor = 4096;

}  // namespace

bool WaitLog::WaitRecord::is_for_device() const {
  return call.record != nullptr && Has(call.record->event, HANGDOG_FLAG_ON_DEVICE) && !inferred() &&
         !Has(*this, HANGDOG_FLAG_GUESSED) && !Has(*this, HANGDOG_FLAG_CONNECTS);
}

std::deque<WaitLog::KnownCall>::iterator WaitLog::PlaceOf(uint64_t call) {
  if (open_.empty() || open_.back().id() < call) return open_.end();
  if (open_.back().id() == call) return std::prev(open_.end());
  return std::ranges::lower_bound(open_, call, {}, &KnownCall::id);
}

WaitLog::KnownCall& WaitLog::Open(KnownCall call) {
  const auto place = PlaceOf(call.id());
  if (place == open_.end()) return open_.emplace_back(std::move(call));
  return place->id() == call.id() ? *place = std::move(call)
                                  : *open_.insert(place, std::move(call));
}

WaitLog::WaitRecord* WaitLog::WaitOf(int32_t thread) {
  const auto wait = std::ranges::lower_bound(waits_, thread, {}, &WaitRecord::thread);
  return wait != waits_.end() && wait->thread == thread ? &*wait : nullptr;
}

WaitLog::WaitRecord& WaitLog::Add(int32_t thread, absl::Time time) {
  auto place = std::ranges::lower_bound(waits_, thread, {}, &WaitRecord::thread);
  if (place != waits_.end() && place->thread == thread) place = waits_.erase(place);
  // Even at the end, emplace would make a record elsewhere and copy it.
  WaitRecord& wait = place == waits_.end() ? waits_.emplace_back() : *waits_.emplace(place);
  wait.thread = thread;
  wait.id = ++last_wait_id_;
  wait.since = time;
  return wait;
}

Counted<CallRecord> WaitLog::BeginCall(const Counted<GroupLog>& group, const HangdogEvent& event,
                                       absl::Time time) {
  last_call_ = Open({group, group->Add(event, time)});
  last_call_time_ = time;
  failed_wait_.reset();
  if (open_.size() > kMaxCallsNotWaitedFor) open_.pop_front();
  return last_call_.record;
}

void WaitLog::EndCall(const HangdogEvent& event) {
  const auto place = PlaceOf(event.call);
  if (place == open_.end() || place->id() != event.call) return;
  const KnownCall call = std::move(*place);
  if (std::next(place) == open_.end()) {
    open_.pop_back();
  } else {
    open_.erase(place);
  }
  call.group->NoteChange();
  if (Has(event, HANGDOG_FLAG_RETRACTED)) {
    call.record->state = v1::CALL_STATE_UNTRACKED;
    call.group->Retract(*call.record);
  } else if (Has(event, HANGDOG_FLAG_FAILED)) {
    call.record->state = v1::CALL_STATE_FAILED;
  } else if (Has(event, HANGDOG_FLAG_UNTRACKED)) {
    // What torch has said of a GPU's call stands.
    if (!Has(call.record->event, HANGDOG_FLAG_ON_DEVICE))
      call.record->state = v1::CALL_STATE_UNTRACKED;
  } else {
    call.record->state = v1::CALL_STATE_DONE;
    const int32_t source = event.signature.peer;
    if (source >= 0) call.group->channels().FoundSource(*call.record, source);
  }
  std::erase_if(waits_, [&](const WaitRecord& wait) { return wait.call.record == call.record; });
}

std::optional<WaitLog::KnownCall> WaitLog::AwaitedCall(const Counted<GroupLog>& group,
                                                       const HangdogEvent& wait) {
  if (const auto call = PlaceOf(wait.call); call != open_.end() && call->id() == wait.call)
    return *call;
  if (group == nullptr || group->description().destroyed()) return std::nullopt;
  if (const Counted<CallRecord> record = group->Recall(wait); record != nullptr) {
    if (record->state == v1::CALL_STATE_DONE || record->state == v1::CALL_STATE_FAILED) {
      return std::nullopt;
    }
    record->maybe_retracted = false;
    if (!Has(record->event, HANGDOG_FLAG_UNTRACKED)) record->state = v1::CALL_STATE_PENDING;
    return Open({group, record});
  }
  // With neither its peer nor its root, the call shows that the thread waits, but not for whom.
  const HangdogEvent lost = {.thread = wait.thread,
                             .call = wait.call,
                             .site = wait.site,
                             .signature = {.operation = wait.signature.operation}};
  return KnownCall{group, Counted<CallRecord>::Make(CallRecord{lost, v1::CALL_STATE_UNTRACKED})};
}

void WaitLog::BeginWait(const Counted<GroupLog>& group, const HangdogEvent& event,
                        absl::Time time) {
  const bool inferred = Has(event, HANGDOG_FLAG_INFERRED);
  if (const WaitRecord* wait = WaitOf(event.thread)) {
    const bool is_same = wait->call.record != nullptr && wait->call.id() == event.call &&
                         Has(*wait, HANGDOG_FLAG_CONNECTS) == Has(event, HANGDOG_FLAG_CONNECTS);
    if (wait->inferred() == inferred ? is_same : inferred) return;
  }
  std::optional<KnownCall> call = AwaitedCall(group, event);
  if (!call) return;
  call->group->NoteChange();
  WaitRecord& wait = Add(event.thread, time);
  wait.flags = event.flags;
  wait.site = event.site;
  wait.timeout_ms = event.tag;
  wait.call = *std::move(call);
  if (wait.is_for_device() && wait.call.record->state == v1::CALL_STATE_UNTRACKED)
    wait.call.record->state = v1::CALL_STATE_PENDING;
}

void WaitLog::EndWait(const HangdogEvent& event) {
  // The end of an inferred wait is noticed late, when a real one may have begun.
  const WaitRecord* wait = WaitOf(event.thread);
  if (wait == nullptr || wait->inferred() != Has(event, HANGDOG_FLAG_INFERRED)) return;
  if (!Has(event, HANGDOG_FLAG_FAILED) && wait->is_for_device()) {
    wait->call.record->state = v1::CALL_STATE_DONE;
    wait->call.group->NoteChange();
  }
  EndWait(event.thread, Has(event, HANGDOG_FLAG_FAILED));
}

void WaitLog::BeginWait(v1::Wait wait, absl::Time time) {
  const int32_t thread = wait.thread();
  Add(thread, time).noted = Counted<v1::Wait>::Make(std::move(wait));
}

void WaitLog::EndWait(int32_t thread, bool failed) {
  WaitRecord* wait = WaitOf(thread);
  if (wait == nullptr) return;
  if (failed) failed_wait_ = std::move(*wait);
  waits_.erase(waits_.begin() + (wait - waits_.data()));
}

void WaitLog::MarkEventsLost() {
  for (const KnownCall& call : open_) call.record->state = v1::CALL_STATE_UNTRACKED;
  open_.clear();
  std::erase_if(waits_, [](const WaitRecord& wait) { return wait.call.record != nullptr; });
}

void WaitLog::Clear() {
  waits_.clear();
  open_.clear();
}

void WaitLog::Restart(int32_t thread, absl::Time time) {
  if (WaitRecord* wait = WaitOf(thread)) wait->since = time;
}

std::vector<WaitingThread> WaitLog::Threads() const {
  std::vector<WaitingThread> threads;
  threads.reserve(waits_.size());
  for (const WaitRecord& record : waits_) {
    // Inside a call to NCCL, a thread that computes is spinning.
    const bool in_nccl =
        record.call.record != nullptr && Has(record.call.record->event, HANGDOG_FLAG_ON_DEVICE);
    threads.push_back({record.thread, record.inferred() && !in_nccl});
  }
  return threads;
}

std::map<int32_t, uint64_t> WaitLog::AwaitedOnDevice() const {
  std::map<int32_t, uint64_t> awaited;
  for (const WaitRecord& wait : waits_) {
    if (wait.is_for_device()) awaited[wait.thread] = wait.call.id();
  }
  return awaited;
}

v1::Wait WaitLog::DescribeForCall(const WaitRecord& record) const {
  v1::Wait wait;
  wait.set_kind(Has(record, HANGDOG_FLAG_CONNECTS) ? v1::WAIT_KIND_CONNECT : v1::WAIT_KIND_CALL);
  wait.set_thread(record.thread);
  wait.set_guessed(Has(record, HANGDOG_FLAG_GUESSED));
  *wait.mutable_site() = definitions_->Site(record.site);
  if (record.timeout_ms > 0) wait.set_timeout_seconds(record.timeout_ms / 1000.0);
  return wait;
}

v1::Wait WaitLog::Describe(const WaitRecord& record, const ProcessState& state,
                           const v1::Membership& membership) const {
  v1::Wait wait = record.noted != nullptr ? *record.noted : DescribeForCall(record);
  wait.set_id(record.id);
  const absl::Time since = std::max(record.since, state.watched_since);
  wait.set_seconds(std::max(0.0, absl::ToDoubleSeconds(state.now - since)));
  const auto inherit_timeout = [&wait](const auto& from) {
    if (!wait.has_timeout_seconds() && from.has_timeout_seconds()) {
      wait.set_timeout_seconds(from.timeout_seconds());
    }
  };
  if (record.call.record != nullptr) {
    wait.set_group(record.call.group->description().name());
    *wait.mutable_call() = definitions_->Describe(*record.call.record);
    inherit_timeout(record.call.group->description());
  } else if (wait.kind() == v1::WAIT_KIND_JOIN) {
    inherit_timeout(membership);
  }
  inherit_timeout(wait.request());
  return wait;
}

std::optional<WaitLog::WaitRecord> WaitLog::BrokenWait(const ProcessState& state) const {
  if (failed_wait_ || !state.over) return failed_wait_;
  if (!waits_.empty()) return waits_.front();
  if (last_call_.record == nullptr) return std::nullopt;
  // A wait in C++ that fails looks like one that has ended.
  const HangdogEvent& call = last_call_.record->event;
  return WaitRecord{.thread = call.thread,
                    .flags = HANGDOG_FLAG_GUESSED,
                    .site = call.site,
                    .since = last_call_time_,
                    .call = last_call_};
}

void WaitLog::Summarize(const ProcessState& state, v1::Membership& summary) const {
  for (const WaitRecord& record : waits_) {
    if (state.over || (record.inferred() && state.gil_held)) continue;
    *summary.add_waits() = Describe(record, state, summary);
  }
  if (const auto broken = BrokenWait(state)) {
    *summary.mutable_broken_wait() = Describe(*broken, state, summary);
  }
}

}  // namespace hangdog::agent
