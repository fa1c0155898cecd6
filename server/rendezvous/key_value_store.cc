#include "server/rendezvous/key_value_store.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/rpc/limits.h"
#include "common/text/format.h"
#include "server/rendezvous/round.h"

namespace hangdog::rendezvous {
namespace {

using Call = v1::CallRequest;
using storage::JobRecords;

constexpr size_t kMaxKeysNamed = 5;
constexpr size_t kMaxKeyBytesShown = 120;

int64_t Add(const Call& call, JobRecords& records) {
  const std::string& key = call.add().key();
  int64_t sum = 0;
  if (!absl::SimpleAtoi(records.GetKey(call.attempt(), key).value_or("0"), &sum)) {
    records.Fail(absl::InvalidArgumentError("cannot add to a key whose value is no whole number"));
  } else if (__builtin_add_overflow(sum, call.add().amount(), &sum)) {
    records.Fail(absl::InvalidArgumentError("the sum does not fit in 64 bits"));
  }
  records.SetKey(call.attempt(), key, absl::StrCat(sum));
  return sum;
}

std::string CompareAndSet(const Call& call, JobRecords& records) {
  const v1::Replacement& change = call.compare_set();
  const std::optional<std::string> present = records.GetKey(call.attempt(), change.key());
  if (present.value_or("") != change.expected()) return present.value_or(change.expected());
  records.SetKey(call.attempt(), change.key(), change.desired());
  return change.desired();
}

void Append(const Call& call, JobRecords& records) {
  for (int i = 0; i < call.append().keys_size(); ++i) {
    const std::string& key = call.append().keys(i);
    const std::string value =
        records.GetKey(call.attempt(), key).value_or("") + call.append().values(i);
    if (value.size() > kMaxValueBytes) {
      records.Fail(absl::ResourceExhaustedError(absl::StrCat(
          "a value may not grow past ", BytesText(kMaxValueBytes), "; go on under another key")));
    }
    records.SetKey(call.attempt(), key, value);
  }
}

absl::Status TooLargeAnswer() {
  return absl::ResourceExhaustedError(
      absl::StrCat("an answer may carry ", BytesText(kMaxCallBytes), " at most; ask for less"));
}

void Get(const Call& call, JobRecords& records, v1::CallResponse& answer) {
  size_t bytes = 0;
  for (const std::string& key : call.get().keys()) {
    std::string& value = *answer.add_values() = records.GetKey(call.attempt(), key).value_or("");
    bytes += value.size();
    if (bytes > kMaxCallBytes) records.Fail(TooLargeAnswer());
  }
}

void CheckUsage(JobRecords& records) {
  const JobRecords::Usage usage = records.usage();
  if (usage.keys <= kMaxKeysInJob && usage.bytes <= kMaxBytesInJob) return;
  records.Fail(absl::ResourceExhaustedError(
      absl::StrCat("a job may keep ", kMaxKeysInJob, " keys and ", BytesText(kMaxBytesInJob),
                   " at most; delete keys that are no longer needed, or use a new job name")));
}

bool IsWrite(const Call& call) {
  return call.has_set() || call.has_add() || call.has_compare_set() || call.has_remove() ||
         call.has_append() || call.has_queue_push() || call.has_queue_pop();
}

// Those that must be there before the call is answered.
const google::protobuf::RepeatedPtrField<std::string>& AwaitedKeys(const Call& call) {
  if (call.queue_pop().block()) return call.queue_pop().keys();
  return call.has_get() ? call.get().keys() : call.wait().keys();
}

// Whether `key` is there for the purpose of `call`: as a value, as a queue, or as either.
bool IsThere(const Call& call, const std::string& key, JobRecords& records) {
  return (!call.has_queue_pop() && records.HasKey(call.attempt(), key)) ||
         (!call.has_get() && records.HasQueued(call.attempt(), key));
}

// Those that may be new once the call is done.
std::vector<std::string> WrittenKeys(const Call& call) {
  if (call.has_add()) return {call.add().key()};
  if (call.has_compare_set()) return {call.compare_set().key()};
  const auto& keys = call.has_set()      ? call.set().keys()
                     : call.has_append() ? call.append().keys()
                                         : call.queue_push().keys();
  return {keys.begin(), keys.end()};
}

// Does a call whose awaited keys are there. A refusal fails the transaction.
v1::CallResponse DoKeyCall(const Call& call, JobRecords& records) {
  v1::CallResponse answer = AnswerTo(call);
  const int64_t attempt = call.attempt();
  switch (call.call_case()) {
    case Call::kSet:
      for (int i = 0; i < call.set().keys_size(); ++i) {
        records.SetKey(attempt, call.set().keys(i), call.set().values(i));
      }
      break;
    case Call::kGet:
      Get(call, records, answer);
      break;
    case Call::kCheck: {
      const auto is_there = [&](const std::string& key) { return IsThere(call, key, records); };
      answer.set_number(std::ranges::all_of(call.check().keys(), is_there) ? 1 : 0);
      break;
    }
    case Call::kAdd:
      answer.set_number(Add(call, records));
      break;
    case Call::kCompareSet:
      answer.add_values(CompareAndSet(call, records));
      break;
    case Call::kRemove:
      for (const std::string& key : call.remove().keys()) {
        if (records.RemoveKey(attempt, key)) answer.set_number(answer.number() + 1);
      }
      break;
    case Call::kAppend:
      Append(call, records);
      break;
    case Call::kCount:
      answer.set_number(records.CountKeys(attempt));
      break;
    case Call::kList:
      for (std::string& key : records.ListKeys(attempt)) answer.add_values(std::move(key));
      if (answer.ByteSizeLong() > kMaxCallBytes) records.Fail(TooLargeAnswer());
      break;
    case Call::kQueuePush:
      for (int i = 0; i < call.queue_push().keys_size(); ++i) {
        records.Push(attempt, call.queue_push().keys(i), call.queue_push().values(i));
      }
      break;
    case Call::kQueuePop:
      if (std::optional<std::string> value = records.Pop(attempt, call.queue_pop().keys(0))) {
        answer.add_values(*std::move(value));
      }
      break;
    case Call::kQueueLen:
      answer.set_number(records.CountQueued(attempt, call.queue_len()));
      break;
    default:
      break;
  }
  if (IsWrite(call)) CheckUsage(records);
  return answer;
}

// Sets `pending.awaited` to a key that is missing, if there is one. It goes round from where it
// last stopped, so that a wait for many keys costs little for each.
bool FindMissingKey(PendingCall& pending, JobRecords& records) {
  const auto& keys = AwaitedKeys(pending.call);
  for (int i = 0; i < keys.size(); ++i) {
    if (!IsThere(pending.call, keys[pending.awaited], records)) return true;
    pending.awaited = (pending.awaited + 1) % keys.size();
  }
  return false;
}

std::pair<int64_t, std::string> AwaitedKey(const PendingCall& pending) {
  return {pending.call.attempt(), AwaitedKeys(pending.call)[pending.awaited]};
}

// Nothing if the call must wait.
std::optional<v1::CallResponse> DoOnce(PendingCall& pending, JobRecords& records) {
  const v1::CallRequest& call = pending.call;
  // Before any wait, since a pop that is sent again may have emptied its queue.
  if (auto last = IsWrite(call) ? records.GetAnswer(call.client()) : std::nullopt) {
    if (last->sequence() == call.sequence()) return last;
    if (last->sequence() > call.sequence()) {
      return FaultAnswer(call, v1::FAULT_REFUSED, "a later call of this client has been answered");
    }
  }
  if (FindMissingKey(pending, records)) return std::nullopt;
  v1::CallResponse answer = DoKeyCall(call, records);
  if (IsWrite(call)) records.SetAnswer(call.attempt(), answer);
  return answer;
}

}  // namespace

void KeyValueStore::Handle(PendingCall pending) {
  // An attempt's keys are many, and are of no use to the next attempt.
  const bool must_sync = IsWrite(pending.call) && pending.call.attempt() == 0;
  std::optional<v1::CallResponse> answer;
  const absl::Status status =
      storage_.Transact([&](JobRecords& records) { answer = DoOnce(pending, records); },
                        must_sync ? storage::Sync::kNow : storage::Sync::kLater);
  if (!status.ok()) {
    pending.Fail(status);
  } else if (!answer) {
    const std::string client = pending.call.client();
    waiters_[AwaitedKey(pending)].insert(client);
    waiting_.emplace(client, std::move(pending));
  } else {
    pending.Answer(*std::move(answer));
    for (const std::string& key : WrittenKeys(pending.call)) {
      const auto waiters = waiters_.find({pending.call.attempt(), key});
      if (waiters == waiters_.end()) continue;
      for (const std::string& client : std::set(waiters->second)) Handle(*Take(client));
    }
  }
}

std::optional<PendingCall> KeyValueStore::Take(const std::string& client) {
  auto entry = waiting_.extract(client);
  if (!entry) return std::nullopt;
  const auto waiters = waiters_.find(AwaitedKey(entry.mapped()));
  waiters->second.erase(entry.key());
  if (waiters->second.empty()) waiters_.erase(waiters);
  return std::move(entry.mapped());
}

void KeyValueStore::TimeOut(absl::Time now, const std::map<int64_t, v1::Attempt>& attempts) {
  const std::vector<std::string> clients =
      ClientsWhere(waiting_, [&](const PendingCall& pending) { return pending.deadline <= now; });
  // Before any is taken, or those that give up together would take each other for late.
  std::map<int64_t, std::string> late;
  for (const std::string& client : clients) {
    const auto attempt = attempts.find(waiting_.at(client).call.attempt());
    if (attempt != attempts.end() && !late.contains(attempt->first)) {
      late[attempt->first] = DescribeLateRanks(attempt->second);
    }
  }
  for (const std::string& client : clients) {
    const PendingCall pending = *Take(client);
    pending.Fail(v1::FAULT_TIMED_OUT,
                 DescribeMissingKeys(pending.call) + late[pending.call.attempt()]);
  }
}

std::string KeyValueStore::DescribeMissingKeys(const v1::CallRequest& call) const {
  std::vector<std::string> names;
  // If the state cannot be read, the wait has run out all the same.
  storage_
      .Transact([&](JobRecords& records) {
        for (const std::string& key : AwaitedKeys(call)) {
          if (IsThere(call, key, records)) continue;
          if (names.size() == kMaxKeysNamed) {
            names.emplace_back("and more");
            break;
          }
          names.push_back("'" + absl::Utf8SafeCEscape(key.substr(0, kMaxKeyBytesShown)) + "'");
        }
      })
      .IgnoreError();
  return absl::StrCat("timed out waiting for the ", names.size() == 1 ? "key " : "keys ",
                      absl::StrJoin(names, ", "));
}

std::string KeyValueStore::DescribeLateRanks(const v1::Attempt& attempt) const {
  std::set<int> waiting;
  for (const auto& [client, pending] : waiting_) {
    if (pending.call.attempt() == attempt.number() && pending.call.has_rank()) {
      waiting.insert(pending.call.rank());
    }
  }
  std::vector<int> others;
  for (int rank = 0; rank < attempt.members_size(); ++rank) {
    if (!waiting.contains(rank)) others.push_back(rank);
  }
  if (waiting.empty() || others.empty()) return "";
  return absl::StrCat("; missing from the wait: ",
                      others.size() == 1 ? NameOf(attempt.members(others[0])) : RanksText(others));
}

}  // namespace hangdog::rendezvous
