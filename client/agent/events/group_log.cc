#include "client/agent/events/group_log.h"

#include <algorithm>
#include <cstring>
#include <type_traits>
#include <utility>

#include "absl/hash/hash.h"
#include "proto/util/rank_blocks.h"

namespace hangdog::agent {
namespace {

constexpr size_t kLatestCalls = 16;
constexpr size_t kMaxUncompared = 8192;
// The coordinator may pin as many again.
constexpr size_t kMaxConflicts = 4;
constexpr size_t kMaxUnfinishedCalls = 8;
// The calls of one poll, at 5,000 a second. Any more are freed, for other ranks to use.
constexpr size_t kMaxSpare = 1024;
constexpr int kComparisonsToKeepSpare = 5;
constexpr int kStreamWaitIdShift = 56;

int64_t NumberOf(const Counted<CallRecord>& record) { return record->event.number; }

bool AreEqual(const CallSignature& a, const CallSignature& b) {
  static_assert(std::has_unique_object_representations_v<CallSignature>);
  return std::memcmp(&a, &b, sizeof(a)) == 0;
}

}  // namespace

GroupLog::GroupLog(v1::Group description, int32_t rank, int32_t size,
                   const Definitions& definitions)
    : description_(std::move(description)),
      identity_(absl::HashOf(description_.name(), description_.generation(),
                             RankBlocks(description_.rank_blocks()))),
      rank_(rank),
      size_(size),
      definitions_(&definitions) {
  if (description_.unknown_backend()) MarkUnknownCall(0);
}

Counted<CallRecord> GroupLog::NewRecord(const HangdogEvent& call) {
  if (spare_.empty()) spare_.push_back(Counted<CallRecord>::Make());
  Counted<CallRecord> record = std::move(spare_.back());
  spare_.pop_back();
  // It was last touched a poll ago.
  if (!spare_.empty()) spare_.back().Prefetch();
  // To assign the whole would first clear it, which is slow.
  record->event = call;
  record->state =
      Has(call, HANGDOG_FLAG_UNTRACKED) ? v1::CALL_STATE_UNTRACKED : v1::CALL_STATE_PENDING;
  record->maybe_retracted = false;
  record->splits.reset();
  return record;
}

Counted<CallRecord> GroupLog::Add(const HangdogEvent& call, absl::Time time) {
  Counted<CallRecord> record = NewRecord(call);
  if (std::exchange(last_caller_, call.thread) != call.thread || callers_.empty()) {
    callers_.try_emplace(call.thread, callers_.size() + 1);
  }
  changed_ = true;
  last_call_ = time;
  last_call_id_ = call.call;
  if (Has(call, HANGDOG_FLAG_ON_DEVICE)) {
    description_.set_on_device(true);
    if (callers_.size() > 1) description_.set_order_unsure(true);
    if (Has(call, HANGDOG_FLAG_CAPTURED)) description_.set_captured(description_.captured() + 1);
  }
  if (call.signature.is_point_to_point()) {
    channels_.Add(record);
    return record;
  }
  if (recent_.empty() || NumberOf(recent_.back()) <= call.number) {
    recent_.push_back(record);
  } else {
    // Threads that share a group can record their calls out of order.
    recent_.insert(std::ranges::upper_bound(recent_, call.number, {}, NumberOf), record);
  }
  agreed_ = std::min(agreed_, call.number - 1);
  description_.set_issued(std::max(description_.issued(), call.number));
  description_.set_issued_unsure(false);
  if (recent_.size() > kMaxUncompared) Trim(kMaxUncompared, kNever);
  return record;
}

Counted<CallRecord> GroupLog::FindRecent(int64_t number) const {
  if (recent_.empty()) return nullptr;
  // As a rule the numbers have no gaps.
  const auto place =
      static_cast<uint64_t>(number) - static_cast<uint64_t>(NumberOf(recent_.front()));
  if (place < recent_.size() && NumberOf(recent_[place]) == number) return recent_[place];
  const auto found = std::ranges::lower_bound(recent_, number, {}, NumberOf);
  return found != recent_.end() && NumberOf(*found) == number ? *found : nullptr;
}

Counted<CallRecord> GroupLog::Find(int64_t number) const {
  for (const auto* kept : {&old_unfinished_, &pinned_}) {
    if (const auto found = kept->find(number); found != kept->end()) return found->second;
  }
  return FindRecent(number);
}

Counted<CallRecord> GroupLog::Recall(const HangdogEvent& wait) const {
  const Counted<CallRecord> record = Find(wait.number);
  return record != nullptr && record->event.call == wait.call ? record : nullptr;
}

void GroupLog::Retract(const CallRecord& record) {
  if (record.event.signature.is_point_to_point()) {
    channels_.Retract(record);
  } else if (!recent_.empty() && recent_.back().get() == &record) {
    const int64_t number = record.event.number;
    recent_.pop_back();
    pinned_.erase(number);
    description_.set_issued(number - 1);
    compared_ = std::min(compared_, number - 1);
  }
}

void GroupLog::MarkEventsLost() {
  changed_ = true;
  description_.set_issued_unsure(true);
  // One of them may have told of a call that is not counted.
  if (description_.on_device()) MarkOrderUnsure();
  channels_.MarkEventsLost();
  if (!recent_.empty() && recent_.back()->state != v1::CALL_STATE_DONE) {
    recent_.back()->maybe_retracted = true;
  }
}

void GroupLog::SetHistoryRequest(const v1::HistoryRequest& request) {
  request_ = request;
  if (request.pin() > 0 && pinned_.size() < 2 * kMaxConflicts) Pin(request.pin());
}

void GroupLog::Pin(int64_t number) {
  Counted<CallRecord> record = Find(number);
  if (record == nullptr) record = history_.Find(number);
  if (record != nullptr) pinned_[number] = std::move(record);
}

void GroupLog::Trim(size_t keep, int64_t up_to) {
  for (; recent_.size() > keep && NumberOf(recent_.front()) <= up_to; recent_.pop_front()) {
    Counted<CallRecord>& oldest = recent_.front();
    if (spans_hosts_ && NumberOf(oldest) < first_unknown_ && !oldest->maybe_retracted) {
      history_.Add(*oldest);
    }
    if (oldest->state != v1::CALL_STATE_PENDING) {
      if (oldest.is_only_owner() && spare_.size() < kMaxSpare) spare_.push_back(std::move(oldest));
      continue;
    }
    std::erase_if(old_unfinished_,
                  [](const auto& old) { return old.second->state != v1::CALL_STATE_PENDING; });
    if (old_unfinished_.size() < kMaxUnfinishedCalls) old_unfinished_[NumberOf(oldest)] = oldest;
  }
}

bool GroupLog::SplitsDiffer(std::span<GroupLog* const> members, int64_t number) {
  Splits sum;
  for (const GroupLog* log : members) {
    const auto record = log->FindRecent(number);
    if (record == nullptr || !record->splits || record->maybe_retracted) return false;
    sum += *record->splits;
  }
  return std::ssize(members) == members.front()->size_ && !sum.balanced();
}

void GroupLog::CompareNewCalls(std::span<GroupLog* const> members) {
  int64_t made_by_all = kNever;
  std::map<int32_t, ChannelLog*> channels;
  for (GroupLog* log : members) {
    made_by_all = std::min(made_by_all, log->description_.issued());
    channels[log->rank_] = &log->channels_;
  }
  GroupLog& first = *members.front();
  for (const auto& reference : first.recent_) {
    const int64_t number = NumberOf(reference);
    if (number > made_by_all || first.pinned_.size() >= kMaxConflicts) break;
    if (number <= first.compared_ || reference->maybe_retracted) continue;
    const auto conflicts = [&](const GroupLog* log) {
      const auto record = log->FindRecent(number);
      return record != nullptr && !record->maybe_retracted &&
             Conflict(reference->event.signature, record->event.signature);
    };
    if (std::ranges::none_of(members.subspan(1), conflicts) &&
        !(reference->splits && SplitsDiffer(members, number))) {
      continue;
    }
    for (GroupLog* log : members) log->Pin(number);
  }
  for (GroupLog* log : members) {
    log->compared_ = made_by_all;
    log->spans_hosts_ = std::ssize(channels) < log->size_;
    log->Trim(kLatestCalls, made_by_all);
    log->members_ = members.size();
    log->changed_ = false;
    log->unchanged_for_ = 0;
    log->listing_ = Listing::kUndecided;
  }
  ChannelLog::DropBalanced(channels);
}

bool GroupLog::Agree(std::span<GroupLog* const> members) {
  const GroupLog& first = *members.front();
  const auto is_pending = [](const auto& old) {
    return old.second->state == v1::CALL_STATE_PENDING;
  };
  int64_t agreed = kNever;
  for (const GroupLog* log : members) {
    if (log->spans_hosts_ || log->description_.issued() != first.description_.issued() ||
        log->recent_.size() != first.recent_.size() ||
        std::ranges::any_of(log->old_unfinished_, is_pending)) {
      return false;
    }
    agreed = std::min(agreed, log->agreed_);
  }
  // A call whose end is not seen may yet turn out to be pending.
  int64_t finished = first.description_.issued();
  for (size_t left = first.recent_.size(); left > 0; --left) {
    const size_t i = left - 1;
    const HangdogEvent& call = first.recent_[i]->event;
    if (call.number <= agreed) break;
    for (const GroupLog* log : members) {
      const CallRecord& record = *log->recent_[i];
      if (record.event.number != call.number || !AreEqual(record.event.signature, call.signature) ||
          record.state == v1::CALL_STATE_PENDING || record.state == v1::CALL_STATE_FAILED) {
        return false;
      }
      if (record.state != v1::CALL_STATE_DONE) finished = call.number - 1;
    }
  }
  for (GroupLog* log : members) log->agreed_ = finished;
  return true;
}

void GroupLog::Compare(std::span<GroupLog* const> members) {
  const auto is_stale = [&](const GroupLog* log) {
    return log->changed_ || log->members_ != members.size();
  };
  if (std::ranges::any_of(members, is_stale)) CompareNewCalls(members);
  const auto is_needed = [](const GroupLog* log) { return log->in_use_ || !log->pinned_.empty(); };
  Listing listing = members.front()->listing_;
  if (std::ranges::any_of(members, is_needed)) {
    listing = Listing::kUndecided;
  } else if (listing == Listing::kUndecided) {
    listing = Agree(members) ? Listing::kNoCalls : Listing::kCalls;
  }
  for (GroupLog* log : members) {
    log->listing_ = listing;
    if (!log->in_use_ || ++log->unchanged_for_ > kComparisonsToKeepSpare) {
      log->spare_ = std::vector<Counted<CallRecord>>();
    }
  }
}

v1::Wait GroupLog::StreamWait(const CallRecord& record, StreamWaitSource source) const {
  v1::Wait wait;
  wait.set_kind(v1::WAIT_KIND_CALL);
  const uint64_t first_id = static_cast<uint64_t>(source) << kStreamWaitIdShift;
  wait.set_id(static_cast<int64_t>(first_id + record.event.call));
  wait.set_thread(record.event.thread);
  wait.set_group(description_.name());
  *wait.mutable_call() = definitions_->Describe(record);
  *wait.mutable_site() = wait.call().site();
  if (description_.has_timeout_seconds()) wait.set_timeout_seconds(description_.timeout_seconds());
  return wait;
}

void GroupLog::AddCalls(v1::Group& group) const {
  auto chosen = pinned_;
  chosen.insert(old_unfinished_.begin(), old_unfinished_.end());
  size_t unfinished = 0;
  for (size_t i = 0; i < recent_.size(); ++i) {
    const bool pending = recent_[i]->state == v1::CALL_STATE_PENDING;
    if (i + kLatestCalls >= recent_.size() || (pending && unfinished++ < kMaxUnfinishedCalls)) {
      chosen[NumberOf(recent_[i])] = recent_[i];
    }
  }
  for (const auto& [number, record] : chosen) {
    // The last call is shown even so, since the rank may hang in it.
    const bool doubtful = record->maybe_retracted && number < description_.issued();
    if (number >= first_unknown_ || doubtful) continue;
    v1::Call& call = *group.add_calls() = definitions_->Describe(*record);
    const auto caller = callers_.find(call.thread());
    call.set_thread(caller == callers_.end() ? 0 : caller->second);
  }
}

v1::Group GroupLog::Summarize(const LiveThreads& threads) const {
  v1::Group group = description_;
  if (listing_ != Listing::kNoCalls || changed_ || !pinned_.empty()) AddCalls(group);
  if (spans_hosts_) history_.hash().CopyTo(group);
  if (request_.last() > 0) {
    *group.mutable_history() = history_.Describe(request_.first(), request_.last(), *definitions_);
  }
  channels_.Summarize(group);
  if (first_unknown_ != kNever) {
    group.set_issued_unsure(true);
    group.set_channels_unsure(true);
  }
  AddThreads(threads, group);
  return group;
}

void GroupLog::AddThreads(const LiveThreads& threads, v1::Group& group) const {
  const bool has_caller = std::ranges::any_of(
      callers_, [&](const auto& caller) { return threads.first_seen.contains(caller.first); });
  // A thread on the side that only listens leaves the sending to others.
  const bool is_on_the_side = threads.main && !callers_.contains(*threads.main);
  const bool only_listens = is_on_the_side && !channels_.has_sent() && description_.issued() == 0;
  for (const auto& [thread, first_seen] : threads.first_seen) {
    const bool is_new = thread != threads.main && first_seen > last_call_;
    if (!has_caller || only_listens || callers_.contains(thread) || is_new)
      group.add_threads(thread);
  }
  std::ranges::sort(*group.mutable_threads());
}

}  // namespace hangdog::agent
