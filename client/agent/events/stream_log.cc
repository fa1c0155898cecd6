#include "client/agent/events/stream_log.h"

#include <algorithm>
#include <bitset>
#include <ranges>
#include <span>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"

namespace hangdog::agent {
namespace {

// CUDA blocks a host that is about a thousand launches ahead, and each call may have a wait.
constexpr size_t kMaxStreamEntries = 2048;
// Of the pending calls, and as many of those of which nothing is known.
constexpr size_t kMaxListed = 32;
// Where nothing shows how far the GPU has got, so many of a group's latest calls stand for the
// rest.
constexpr int kLatestOfGroup = 8;

using ListedCalls = std::bitset<2 * kMaxListed>;

}  // namespace

// Works out, in one pass over the entries, which of the listed calls each call must follow.
class StreamLog::Order {
 public:
  Order(const std::deque<Entry>& entries, std::span<const Entry* const> listed) {
    size_t next = 0;
    for (const Entry& entry : entries) {
      if (entry.group == nullptr || !Has(entry.record->event, HANGDOG_FLAG_BATCHED)) EndBatch();
      if (entry.group == nullptr) {
        streams_[entry.stream] |= UpTo(entry.call);
      } else if (entry.is_unfinished()) {
        ListedCalls self;
        if (next < listed.size() && listed[next] == &entry) self.set(next++);
        Queue(entry, self);
      }
    }
    EndBatch();
  }

  // The call, and those that must complete before it can begin.
  ListedCalls UpTo(uint64_t call) const { return Find(calls_, call); }
  // What work that is queued on the stream now must wait for.
  ListedCalls OfStream(uint32_t stream) const { return Find(streams_, stream); }

 private:
  template <typename Map>
  static ListedCalls Find(const Map& map, Map::key_type key) {
    const auto found = map.find(key);
    return found == map.end() ? ListedCalls() : found->second;
  }

  void Queue(const Entry& entry, ListedCalls calls) {
    if (entry.stream != 0) calls |= OfStream(entry.stream);
    // A communicator runs its collectives one after another.
    if (!entry.record->event.signature.is_point_to_point())
      calls = groups_[entry.group.get()] |= calls;
    calls_[entry.call] = calls;
    if (Has(entry.record->event, HANGDOG_FLAG_SYNCHRONOUS)) batch_.push_back(&entry);
  }

  void EndBatch() {
    for (const Entry* entry : batch_) streams_[entry->stream] |= UpTo(entry->call);
    batch_.clear();
  }

  absl::flat_hash_map<uint64_t, ListedCalls> calls_;
  absl::flat_hash_map<uint32_t, ListedCalls> streams_;
  absl::flat_hash_map<const GroupLog*, ListedCalls> groups_;
  // The synchronous calls of the latest launch, which do not follow each other.
  std::vector<const Entry*> batch_;
};

bool StreamLog::Entry::is_unfinished() const {
  return group != nullptr && !group->description().destroyed() &&
         (record->state == v1::CALL_STATE_PENDING || record->state == v1::CALL_STATE_UNTRACKED);
}

void StreamLog::Add(Counted<GroupLog> group, Counted<CallRecord> record, absl::Time time) {
  const HangdogEvent& event = record->event;
  last_progress_ = time;
  if (event.thread == synchronizing_.thread()) synchronizing_.Clear();
  if (Has(event, HANGDOG_FLAG_CAPTURED)) return;
  Append({std::move(group), std::move(record), event.call, event.stream});
}

void StreamLog::AddStreamWait(const HangdogEvent& event) {
  Append({.call = event.call, .stream = event.stream});
}

void StreamLog::Append(Entry entry) {
  entries_.push_back(std::move(entry));
  if (entries_.size() <= kMaxStreamEntries) return;
  // No later status would reach it.
  const Counted<CallRecord>& oldest = entries_.front().record;
  if (oldest != nullptr && oldest->state == v1::CALL_STATE_PENDING)
    oldest->state = v1::CALL_STATE_UNTRACKED;
  entries_.pop_front();
}

void StreamLog::Remove(uint64_t call) {
  std::erase_if(entries_, [&](const Entry& entry) { return entry.call == call; });
}

void StreamLog::ApplyStatus(const GroupLog& group, const v1::Note::StreamStatus& status,
                            absl::Time time) {
  if (status.issued() < 0 || status.unfinished() < 0) return;
  for (const Entry& entry : entries_) {
    if (entry.group.get() != &group || !entry.is_unfinished()) continue;
    CallRecord& record = *entry.record;
    const bool is_message = record.event.signature.is_point_to_point();
    if (is_message ? entry.call > status.last_message() : record.event.number > status.issued())
      continue;
    const bool pending = is_message
                             ? std::ranges::count(status.unfinished_messages(), entry.call) > 0
                             : record.event.number > status.issued() - status.unfinished();
    if (!pending && record.state == v1::CALL_STATE_PENDING) last_progress_ = time;
    record.state = pending ? v1::CALL_STATE_PENDING : v1::CALL_STATE_DONE;
  }
  entries_.erase(entries_.begin(), std::ranges::find_if(entries_, &Entry::is_unfinished));
}

std::vector<const StreamLog::Entry*> StreamLog::ChooseCalls(bool stands_still) const {
  std::vector<const Entry*> chosen;
  absl::flat_hash_set<const GroupLog*> held_up;
  for (const Entry& entry : entries_) {
    if (chosen.size() == kMaxListed) break;
    if (!entry.is_unfinished() || entry.record->state != v1::CALL_STATE_PENDING) continue;
    // A group's later collectives only queue behind its first.
    if (entry.record->event.signature.is_point_to_point() ||
        held_up.insert(entry.group.get()).second) {
      chosen.push_back(&entry);
    }
  }
  const size_t room = chosen.size() + (stands_still ? kMaxListed : 0);
  absl::flat_hash_map<std::pair<const GroupLog*, bool>, int> counts;
  for (const Entry& entry : std::views::reverse(entries_)) {
    if (chosen.size() == room) break;
    if (!entry.is_unfinished() || entry.record->state != v1::CALL_STATE_UNTRACKED) continue;
    const bool is_message = entry.record->event.signature.is_point_to_point();
    if (++counts[{entry.group.get(), is_message}] <= kLatestOfGroup) chosen.push_back(&entry);
  }
  std::ranges::sort(chosen, {}, &Entry::call);
  return chosen;
}

void StreamLog::Summarize(const std::map<int32_t, uint64_t>& awaited, bool stands_still,
                          v1::Membership& summary) const {
  const std::vector<const Entry*> listed = ChooseCalls(stands_still);
  if (listed.empty()) return;
  const Order order(entries_, listed);
  std::vector<v1::Wait*> waits;
  for (size_t i = 0; i < listed.size(); ++i) {
    const Entry& entry = *listed[i];
    v1::Wait& wait = *summary.add_stream_waits() =
        entry.group->StreamWait(*entry.record, StreamWaitSource::kFramework);
    const ListedCalls before = order.UpTo(entry.call);
    for (size_t j = 0; j < i; ++j) {
      if (before[j]) wait.add_after(waits[j]->id());
    }
    waits.push_back(&wait);

    // The thread's own wait stands for the call that it names.
    for (const auto& [thread, call] : awaited) {
      if (call != entry.call && order.UpTo(call)[i]) wait.add_blocked_threads(thread);
    }
    const int32_t thread = synchronizing_.thread();
    const uint32_t stream = synchronizing_.stream();
    if (thread != 0 && (stream == 0 ? wait.thread() == thread : order.OfStream(stream)[i]))
      wait.add_blocked_threads(thread);
  }
}

}  // namespace hangdog::agent
