#include "common/rpc/limits.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "common/text/format.h"

namespace hangdog {
namespace {

using Strings = google::protobuf::RepeatedPtrField<std::string>;

template <typename... Words>
absl::Status Invalid(const Words&... words) {
  return absl::InvalidArgumentError(absl::StrCat(words...));
}

template <typename... Words>
absl::Status TooMuch(const Words&... words) {
  return absl::ResourceExhaustedError(absl::StrCat(words...));
}

bool IsName(const std::string& name, size_t longest) {
  return !name.empty() && name.size() <= longest && ValidUtf8(name) == name &&
         std::ranges::none_of(name, absl::ascii_iscntrl);
}

absl::Status CheckKey(const std::string& key) {
  if (key.size() <= kMaxKeyBytes) return absl::OkStatus();
  return TooMuch("a key of ", key.size(), " bytes is longer than the limit of ", kMaxKeyBytes,
                 "; use a shorter one");
}

absl::Status CheckValue(const std::string& value) {
  if (value.size() <= kMaxValueBytes) return absl::OkStatus();
  return TooMuch("a value of ", value.size(), " bytes is larger than the limit of ",
                 BytesText(kMaxValueBytes), "; send large data with a collective, or in a file");
}

absl::Status CheckKeys(const Strings& keys) {
  if (keys.size() > kMaxKeysInCall) {
    return TooMuch("a call may name ", kMaxKeysInCall, " keys at most; make several");
  }
  absl::Status status;
  for (const std::string& key : keys) status.Update(CheckKey(key));
  return status;
}

absl::Status CheckEntries(const v1::Entries& entries) {
  if (entries.keys_size() != entries.values_size()) return Invalid("give one value for each key");
  absl::Status status = CheckKeys(entries.keys());
  for (const std::string& value : entries.values()) status.Update(CheckValue(value));
  return status;
}

absl::Status CheckWorldSize(int size) {
  if (size <= kMaxRanks) return absl::OkStatus();
  return TooMuch("a world size of ", size, " is more than the limit of ", kMaxRanks);
}

absl::Status CheckArrival(const v1::Arrival& arrival) {
  const bool of_ranks = arrival.kind() == v1::MEMBER_KIND_RANKS;
  if (!of_ranks && arrival.kind() != v1::MEMBER_KIND_NODES)
    return Invalid("an arrival must be that of a rank or of a node");
  if (!IsName(arrival.member(), kMaxNameLength) || !IsName(arrival.host(), kMaxNameLength)) {
    return Invalid("an arrival must name its member and its host, each in ", kMaxNameLength,
                   " bytes at most");
  }
  if (arrival.last_message().size() > kMaxKeyBytes)
    return Invalid("a node's last message is too long");
  const int size = arrival.max_size();
  if (arrival.min_size() < 1 || arrival.min_size() > size ||
      (of_ranks && arrival.min_size() != size)) {
    return of_ranks ? Invalid("the world size must be one number from 1 up, not ", size)
                    : Invalid("there cannot be from ", arrival.min_size(), " to ", size, " nodes");
  }
  if (arrival.rank() < 0 || arrival.rank() >= size) {
    return Invalid("rank ", arrival.rank(), " does not fit a world size of ", size,
                   "; ranks count from 0 to one less than that");
  }
  return CheckWorldSize(size);
}

absl::Status CheckArguments(const v1::CallRequest& call) {
  if (call.has_join()) return CheckArrival(call.join());
  if (call.has_queue_pop() && call.queue_pop().keys_size() != 1) return Invalid("name one queue");
  // Those that the call does not have are empty.
  absl::Status status = CheckEntries(call.set());
  status.Update(CheckEntries(call.append()));
  for (const v1::Keys* keys : {&call.get(), &call.wait(), &call.check(), &call.remove()}) {
    status.Update(CheckKeys(keys->keys()));
  }
  status.Update(CheckEntries(call.queue_push()));
  status.Update(CheckKeys(call.queue_pop().keys()));
  status.Update(CheckKey(call.queue_len()));
  status.Update(CheckKey(call.add().key()));
  status.Update(CheckKey(call.compare_set().key()));
  status.Update(CheckValue(call.compare_set().expected()));
  status.Update(CheckValue(call.compare_set().desired()));
  return status;
}

}  // namespace

absl::Status CheckJobName(const std::string& name) {
  if (IsName(name, kMaxJobNameBytes)) return absl::OkStatus();
  return Invalid("a job's name must be text of 1 to ", kMaxJobNameBytes,
                 " bytes with no control characters, such as resnet-run-7");
}

absl::Status CheckReport(const v1::WatchRequest& report) {
  if (report.host().empty()) return Invalid("a report must name its host");
  if (std::max(report.host().size(), report.agent().size()) > kMaxNameLength) {
    return Invalid("the name of a host or an agent may have ", kMaxNameLength, " bytes at most");
  }
  if (report.processes_size() > kMaxProcessesOnHost) {
    return TooMuch("a host may report ", kMaxProcessesOnHost, " processes at most");
  }
  absl::Status status;
  for (const v1::Process& process : report.processes()) {
    for (const v1::Membership& membership : process.memberships()) {
      if (membership.world_size() < 0) return Invalid("a world size cannot be negative");
      status.Update(CheckWorldSize(membership.world_size()));
    }
  }
  return status;
}

absl::Status CheckCall(const v1::CallRequest& call) {
  if (absl::Status status = CheckJobName(call.job()); !status.ok()) return status;
  if (!IsName(call.client(), kMaxNameLength)) {
    return Invalid("a call must name its client, in ", kMaxNameLength, " bytes at most");
  }
  if (call.call_case() == v1::CallRequest::CALL_NOT_SET) {
    return Invalid("the coordinator does not know this call; upgrade hangdog there");
  }
  if (absl::Status status = CheckArguments(call); !status.ok()) return status;
  if (call.ByteSizeLong() <= kMaxCallBytes) return absl::OkStatus();
  return TooMuch("a call may carry ", BytesText(kMaxCallBytes), " at most; make several");
}

}  // namespace hangdog
