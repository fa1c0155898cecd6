#include "client/agent/evidence/gpu_evidence.h"

#include <google/protobuf/util/json_util.h>

#include <algorithm>
#include <future>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "client/gpu/ras.h"
#include "client/gpu/state.h"
#include "client/platform/files.h"
#include "client/platform/system.h"
#include "proto/util/process.h"

namespace hangdog::agent {
namespace {

constexpr absl::Duration kTimeout = absl::Seconds(3);
constexpr absl::Duration kPollPeriod = absl::Milliseconds(50);

// The adapter writes it when it is asked for stacks.
std::filesystem::path FlightRecordOf(const StackTarget& target) {
  return std::filesystem::path(target.stacks_path).replace_extension("flight");
}

v1::Attachment AwaitFlightRecord(const StackTarget& target, absl::Time deadline) {
  v1::Attachment record;
  const auto read = [&] {
    const auto json = platform::ReadFile(FlightRecordOf(target));
    return json && google::protobuf::util::JsonStringToMessage(*json, &record).ok();
  };
  const bool runs = !target.process.has_exit() && target.process.activity().frozen_seconds() == 0;
  while (!read()) {
    if (!runs || platform::MonotonicNow() > deadline) {
      record.set_missing(runs ? "the rank did not write it in time" : "the rank is not running");
      break;
    }
    absl::SleepFor(kPollPeriod);
  }
  record.set_title(
      absl::StrCat("torch's flight recorder on rank ", LatestMembership(target.process).rank()));
  return record;
}

v1::Attachment AskRas(const std::string& address) {
  if (!address.empty()) return gpu::QueryRas(address, kTimeout);
  v1::Attachment report;
  report.set_title("NCCL's RAS report");
  report.set_missing("the job has no port of its own for it, and another job might answer");
  return report;
}

}  // namespace

v1::StackReply CollectEvidence(int64_t request_id, const std::vector<StackTarget>& targets,
                               const std::string& ras_address) {
  if (std::ranges::none_of(targets, HasGroupOnDevice, &StackTarget::process))
    return CollectStacks(request_id, targets);
  const absl::Time deadline = platform::MonotonicNow() + kTimeout;
  std::error_code ignored;
  for (const StackTarget& target : targets)
    std::filesystem::remove(FlightRecordOf(target), ignored);
  auto ras = std::async(std::launch::async, AskRas, ras_address);
  auto gpus = std::async(std::launch::async, [] { return gpu::DescribeGpuState(kTimeout); });

  v1::StackReply reply = CollectStacks(request_id, targets);
  *reply.add_attachments() = ras.get();
  *reply.add_attachments() = gpus.get();
  for (const StackTarget& target : targets) {
    if (HasGroupOnDevice(target.process) && !target.process.native()) {
      *reply.add_attachments() = AwaitFlightRecord(target, deadline);
    }
  }
  return reply;
}

}  // namespace hangdog::agent
