#include "server/rendezvous/key_calls.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "common/rpc/calls.h"
#include "common/rpc/limits.h"
#include "common/text/words.h"

namespace hangdog::rendezvous {
namespace {

using Call = v1::CallRequest;
using storage::JobRecords;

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
    if (value.size() > kLargestValue) {
      records.Fail(absl::ResourceExhaustedError(absl::StrCat(
          "a value may not grow past ", BytesText(kLargestValue), "; go on under another key")));
    }
    records.SetKey(call.attempt(), key, value);
  }
}

absl::Status TooLargeAnswer() {
  return absl::ResourceExhaustedError(
      absl::StrCat("an answer may carry ", BytesText(kLargestCall), " at most; ask for less"));
}

void Get(const Call& call, JobRecords& records, v1::CallResponse& answer) {
  size_t bytes = 0;
  for (const std::string& key : call.get().keys()) {
    std::string& value = *answer.add_values() = records.GetKey(call.attempt(), key).value_or("");
    bytes += value.size();
    if (bytes > kLargestCall) records.Fail(TooLargeAnswer());
  }
}

void CheckUsage(JobRecords& records) {
  const JobRecords::Usage usage = records.usage();
  if (usage.keys <= kMostKeysInJob && usage.bytes <= kMostBytesInJob) return;
  records.Fail(absl::ResourceExhaustedError(
      absl::StrCat("a job may keep ", kMostKeysInJob, " keys and ", BytesText(kMostBytesInJob),
                   " at most; delete keys that are no longer needed, or use a new job name")));
}

}  // namespace

bool IsWrite(const Call& call) {
  return call.has_set() || call.has_add() || call.has_compare_set() || call.has_remove() ||
         call.has_append() || call.has_queue_push() || call.has_queue_pop();
}

const google::protobuf::RepeatedPtrField<std::string>& AwaitedKeys(const Call& call) {
  if (call.queue_pop().block()) return call.queue_pop().keys();
  return call.has_get() ? call.get().keys() : call.wait().keys();
}

bool IsThere(const Call& call, const std::string& key, JobRecords& records) {
  return (!call.has_queue_pop() && records.HasKey(call.attempt(), key)) ||
         (!call.has_get() && records.HasQueued(call.attempt(), key));
}

std::vector<std::string> WrittenKeys(const Call& call) {
  if (call.has_add()) return {call.add().key()};
  if (call.has_compare_set()) return {call.compare_set().key()};
  const auto& keys = call.has_set()      ? call.set().keys()
                     : call.has_append() ? call.append().keys()
                                         : call.queue_push().keys();
  return {keys.begin(), keys.end()};
}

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
      if (answer.ByteSizeLong() > kLargestCall) records.Fail(TooLargeAnswer());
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

}  // namespace hangdog::rendezvous
