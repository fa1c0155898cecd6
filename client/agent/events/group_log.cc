#include "client/agent/events/group_log.h"

#include <algorithm>
#include <limits>

namespace hangdog::agent {
namespace {

constexpr size_t kLatestCalls = 16;
constexpr size_t kMostUncompared = 8192;
constexpr size_t kMostDiffering = 4;
constexpr size_t kMostUnfinishedCalls = 8;
constexpr size_t kLatestQueuedMessages = 8;
constexpr int kStreamWaitIdShift = 56;

template <typename T>
bool BothKnownAndDiffer(const T& a, const T& b, const T& unknown) {
  return a != unknown && b != unknown && a != b;
}

}  // namespace

void Definitions::Add(const v1::Note::Definition& definition) {
  v1::Note::Definition& stored = definitions_[definition.id()] = definition;
  if (stored.has_site()) stored.mutable_site()->set_user_code(true);
}

const v1::Note::Definition& Definitions::Find(uint32_t id) const {
  const auto found = definitions_.find(id);
  return found == definitions_.end() ? v1::Note::Definition::default_instance() : found->second;
}

std::shared_ptr<CallRecord> GroupLog::Add(const HangdogEvent& call, absl::Time time) {
  const bool untracked = (call.flags & HANGDOG_FLAG_UNTRACKED) != 0;
  auto record = std::make_shared<CallRecord>(
      CallRecord{call, untracked ? v1::CALL_STATE_UNTRACKED : v1::CALL_STATE_PENDING});
  callers_.insert(call.thread);
  last_call_ = time;
  const bool on_device = (call.flags & HANGDOG_FLAG_ON_DEVICE) != 0;
  if (on_device) description_.set_on_device(true);
  if (IsMessage(call)) {
    channels_.Add(record);
    if (on_device) last_queued_messages_.push_back(record);
    if (last_queued_messages_.size() > kLatestQueuedMessages) last_queued_messages_.pop_front();
    return record;
  }
  arrivals_.NoteCall(call, time);
  // Threads that share a group can record their calls out of order.
  const auto by_number = [](const auto& other) { return other->event.number; };
  const bool in_order = history_.empty() || history_.back()->event.number <= call.number;
  history_.insert(
      in_order ? history_.end() : std::ranges::upper_bound(history_, call.number, {}, by_number),
      record);
  description_.set_issued(std::max(description_.issued(), call.number));
  description_.set_issued_unsure(false);
  Forget(kMostUncompared, std::numeric_limits<int64_t>::max());
  return record;
}

std::shared_ptr<CallRecord> GroupLog::Recall(const HangdogEvent& wait) const {
  std::shared_ptr<CallRecord> record = Find(wait.number);
  for (const auto* kept : {&differing_, &old_unfinished_}) {
    if (const auto found = kept->find(wait.number); found != kept->end()) record = found->second;
  }
  return record != nullptr && record->event.call == wait.call ? record : nullptr;
}

void GroupLog::Retract(const CallRecord& record) {
  if (IsMessage(record.event)) {
    channels_.Retract(record);
  } else if (!history_.empty() && history_.back().get() == &record) {
    const int64_t number = record.event.number;
    history_.pop_back();
    differing_.erase(number);
    description_.set_issued(number - 1);
    compared_ = std::min(compared_, number - 1);
  }
}

void GroupLog::ApplyStatus(const v1::Note::StreamStatus& status) {
  if (status.issued() < 0 || status.unfinished() < 0) return;
  for (const auto& record : history_) {
    if (record->event.number > status.issued()) break;
    const bool done = record->event.number <= status.issued() - status.unfinished();
    record->state = done ? v1::CALL_STATE_DONE : v1::CALL_STATE_PENDING;
  }
  // The status says nothing of those that have left the history.
  old_unfinished_.clear();
}

void GroupLog::MarkEventsLost() {
  description_.set_issued_unsure(true);
  channels_.MarkEventsLost();
}

void GroupLog::Forget(size_t keep, int64_t up_to) {
  while (history_.size() > keep && history_.front()->event.number <= up_to) {
    if (history_.front()->state == v1::CALL_STATE_PENDING) {
      std::erase_if(old_unfinished_,
                    [](const auto& old) { return old.second->state != v1::CALL_STATE_PENDING; });
      if (old_unfinished_.size() < kMostUnfinishedCalls) {
        old_unfinished_[history_.front()->event.number] = history_.front();
      }
    }
    history_.pop_front();
  }
}

std::shared_ptr<CallRecord> GroupLog::Find(int64_t number) const {
  if (history_.empty()) return nullptr;
  // As a rule the numbers have no gaps.
  const auto place =
      static_cast<uint64_t>(number) - static_cast<uint64_t>(history_.front()->event.number);
  if (place < history_.size() && history_[place]->event.number == number) return history_[place];
  const auto found = std::ranges::lower_bound(
      history_, number, {}, [](const auto& record) { return record->event.number; });
  return found != history_.end() && (*found)->event.number == number ? *found : nullptr;
}

bool GroupLog::Differs(const CallRecord& mine, const GroupLog& other,
                       const CallRecord& theirs) const {
  const HangdogEvent& a = mine.event;
  const HangdogEvent& b = theirs.event;
  const auto names_differ = [&](uint32_t my_id, uint32_t their_id) {
    return BothKnownAndDiffer(definitions_->Name(my_id), other.definitions_->Name(their_id), {});
  };
  return BothKnownAndDiffer<int>(a.operation, b.operation, v1::OPERATION_UNSPECIFIED) ||
         BothKnownAndDiffer<int64_t>(a.elements, b.elements, -1) ||
         BothKnownAndDiffer(a.peer, b.peer, -1) || names_differ(a.dtype, b.dtype) ||
         names_differ(a.reduce_op, b.reduce_op);
}

void GroupLog::KeepDifferences(std::span<GroupLog* const> members) {
  int64_t made_by_all = std::numeric_limits<int64_t>::max();
  for (const GroupLog* log : members)
    made_by_all = std::min(made_by_all, log->description_.issued());

  GroupLog& first = *members.front();
  for (const auto& reference : first.history_) {
    const int64_t number = reference->event.number;
    if (number > made_by_all || first.differing_.size() >= kMostDiffering) break;
    const auto differs = [&](const GroupLog* log) {
      const auto record = log->Find(number);
      return record != nullptr && first.Differs(*reference, *log, *record);
    };
    if (number <= first.compared_ || std::ranges::none_of(members.subspan(1), differs)) continue;
    for (GroupLog* log : members) {
      if (auto record = log->Find(number)) log->differing_[number] = std::move(record);
    }
  }
  std::map<int32_t, ChannelLog*> channels;
  for (GroupLog* log : members) {
    log->compared_ = made_by_all;
    log->Forget(kLatestCalls, made_by_all);
    channels[log->rank_] = &log->channels_;
  }
  ChannelLog::DropBalanced(channels);
}

v1::Call GroupLog::Describe(const CallRecord& record) const {
  const HangdogEvent& event = record.event;
  v1::Call call;
  call.set_number(event.number);
  if (v1::Operation_IsValid(event.operation)) {
    call.set_operation(static_cast<v1::Operation>(event.operation));
  }
  if (v1::Origin_IsValid(event.origin)) call.set_origin(static_cast<v1::Origin>(event.origin));
  if (event.elements >= 0) call.set_elements(event.elements);
  if (event.peer >= 0) call.set_peer(event.peer);
  call.set_dtype(definitions_->Name(event.dtype));
  call.set_reduce_op(definitions_->Name(event.reduce_op));
  call.set_tag(event.tag);
  *call.mutable_site() = definitions_->Site(event.site);
  call.set_state(record.state);
  call.set_thread(event.thread);
  call.set_inferred((event.flags & HANGDOG_FLAG_INFERRED) != 0);
  return call;
}

v1::Wait GroupLog::StreamWait(const CallRecord& record, StreamWaitSource source) const {
  v1::Wait wait;
  wait.set_kind(v1::WAIT_KIND_CALL);
  wait.set_id((static_cast<int64_t>(source) << kStreamWaitIdShift) +
              static_cast<int64_t>(record.event.call));
  wait.set_thread(record.event.thread);
  wait.set_group(description_.name());
  *wait.mutable_call() = Describe(record);
  *wait.mutable_site() = wait.call().site();
  return wait;
}

std::vector<v1::Wait> GroupLog::StreamWaits() const {
  std::vector<v1::Wait> waits;
  if (!description_.on_device() || description_.destroyed()) return waits;
  const auto pending = std::ranges::find(history_, v1::CALL_STATE_PENDING, &CallRecord::state);
  if (!history_.empty()) {
    const CallRecord& record = pending != history_.end() ? **pending : *history_.back();
    // The native client lets one group have calls of both kinds.
    if ((record.event.flags & HANGDOG_FLAG_ON_DEVICE) != 0) {
      waits.push_back(StreamWait(record, StreamWaitSource::kFramework));
    }
  }
  for (const auto& message : last_queued_messages_) {
    waits.push_back(StreamWait(*message, StreamWaitSource::kFramework));
  }
  return waits;
}

v1::Group GroupLog::Summarize(const LiveThreads& threads) const {
  v1::Group group = description_;
  auto chosen = differing_;
  chosen.insert(old_unfinished_.begin(), old_unfinished_.end());
  size_t unfinished = 0;
  for (size_t i = 0; i < history_.size(); ++i) {
    const bool pending = history_[i]->state == v1::CALL_STATE_PENDING;
    if (i + kLatestCalls >= history_.size() || (pending && unfinished++ < kMostUnfinishedCalls)) {
      chosen[history_[i]->event.number] = history_[i];
    }
  }
  channels_.Summarize(group);
  if (first_unknown_) {
    chosen.erase(chosen.lower_bound(*first_unknown_), chosen.end());
    group.set_issued_unsure(true);
    group.set_channels_unsure(true);
  }
  for (const auto& [number, record] : chosen) *group.add_calls() = Describe(*record);

  const bool has_caller =
      std::ranges::any_of(callers_, [&](int32_t thread) { return threads.contains(thread); });
  // A thread on the side that only listens leaves the sending to others. The main one is the
  // oldest.
  const auto main =
      std::ranges::min_element(threads, {}, [](const auto& entry) { return entry.first; });
  const bool only_listens = has_caller && !callers_.contains(main->first) &&
                            !channels_.has_sent() && description_.issued() == 0;
  for (const auto& [thread, first_seen] : threads) {
    if (!has_caller || only_listens || callers_.contains(thread) || first_seen > last_call_)
      group.add_threads(thread);
  }
  std::ranges::sort(*group.mutable_threads());
  return group;
}

}  // namespace hangdog::agent
