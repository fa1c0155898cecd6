#include "client/gpu/faults.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <set>
#include <thread>

#include "absl/strings/numbers.h"
#include "client/gpu/child.h"
#include "client/gpu/driver.h"

namespace hangdog::gpu {
namespace {

using platform::MonotonicNow;

// The child's lines are this word, or a monotonic time in nanoseconds, a space and a GpuFault.
constexpr char kNothingToWatch[] = "nothing-to-watch";

constexpr absl::Duration kCheckInterval = absl::Seconds(2);
constexpr absl::Duration kRestartDelay = absl::Seconds(10);
constexpr int kLost = 0;
constexpr int kFallenOffTheBus = 79;

// From https://docs.nvidia.com/deploy/xid-errors/analyzing-xid-catalog.html
bool IsInformational(int xid) {
  // Their immediate action is "ignore".
  constexpr std::array kIgnored = {14,  37,  38,  43,  44,  63,  66,  67,  92,  93, 106,
                                   107, 108, 121, 137, 141, 152, 153, 157, 160, 161};
  // They follow another Xid, whose place they would take. 45 also follows a killed process.
  constexpr std::array kSecondary = {45, 154, 171, 172};
  const bool power_smoothing = xid >= 162 && xid <= 165;
  return power_smoothing ||
         std::ranges::count(kIgnored, xid) + std::ranges::count(kSecondary, xid) > 0;
}

// The child's side.
class FaultReporter {
 public:
  FaultReporter(Nvml nvml, platform::ParentChannel& parent)
      : nvml_(std::move(nvml)), parent_(parent), gpus_(nvml_.count()) {}

  [[noreturn]] void Run() {
    nvml_.RegisterForXids();
    for (int gpu = 0; gpu < nvml_.count(); ++gpu) gpus_[gpu].info = nvml_.Describe(gpu);
    absl::Time next_check = absl::InfinitePast();
    while (true) {
      if (MonotonicNow() >= next_check) {
        for (int gpu = 0; gpu < nvml_.count(); ++gpu) Check(gpu);
        next_check = MonotonicNow() + kCheckInterval;
      }
      const std::optional<XidEvent> event = nvml_.AwaitXid(kCheckInterval / 2);
      if (event && event->xid > 0 && !IsInformational(event->xid)) OnXid(event->gpu, event->xid);
    }
  }

 private:
  // What is known from before a fault, which can end a GPU's processes and silence the GPU.
  struct GpuRecord {
    v1::Gpu info;
    std::set<platform::Pid> pids;
    bool lost = false;
    int xid = 0;
    absl::Time xid_time = absl::InfinitePast();
  };

  void Check(int gpu) {
    GpuRecord& known = gpus_[gpu];
    if (known.lost) return;
    const GpuUsers users = nvml_.ReadUsers(gpu);
    if (users.lost) {
      known.lost = true;
      if (known.xid != kFallenOffTheBus) Report(known, kLost, MonotonicNow());
    } else if (users.pids && known.xid != kFallenOffTheBus) {
      known.pids = {users.pids->begin(), users.pids->end()};
    }
  }

  void OnXid(int gpu, int xid) {
    GpuRecord& known = gpus_[gpu];
    // One fault can raise its Xid thousands of times.
    if (xid == known.xid && MonotonicNow() - known.xid_time < absl::Seconds(1)) return;
    known.xid = xid;
    known.xid_time = MonotonicNow();
    // Before NVML is asked again, as it may hang on this GPU.
    if (!known.pids.empty()) Report(known, xid, known.xid_time);
    const size_t reported = known.pids.size();
    const GpuUsers users = nvml_.ReadUsers(gpu);
    if (users.pids) known.pids.insert(users.pids->begin(), users.pids->end());
    if (reported == 0 || known.pids.size() > reported) Report(known, xid, known.xid_time);
  }

  void Report(const GpuRecord& known, int xid, absl::Time time) {
    // It could not be opened at the start, so the job is not on it.
    if (known.info.uuid().empty()) return;
    v1::GpuFault fault;
    fault.set_uuid(known.info.uuid());
    fault.set_device_name(known.info.name());
    fault.set_xid(xid);
    for (const platform::Pid pid : known.pids) fault.add_pids(pid);
    parent_.WriteLine(absl::StrCat(absl::ToUnixNanos(time), " ", MessageLine(fault)));
  }

  Nvml nvml_;
  platform::ParentChannel& parent_;
  std::vector<GpuRecord> gpus_;
};

}  // namespace

std::vector<v1::GpuFault> GpuFaultWatch::Poll(absl::Time now) {
  if (child_ == nullptr && starts_left_ > 0 && now >= next_start_) {
    --starts_left_;
    next_start_ = now + kRestartDelay;
    auto started = platform::ChildChannel::Start({hangdog_.string(), kGpuFaultsCommand});
    if (started.ok()) child_ = *std::move(started);
  }
  if (child_ != nullptr) ReadFaults(now);
  std::vector<v1::GpuFault> faults;
  for (const auto& [uuid, seen] : by_uuid_) {
    faults.push_back(seen.fault);
    faults.back().set_seconds_ago(std::max(0.0, absl::ToDoubleSeconds(now - seen.time)));
  }
  return faults;
}

void GpuFaultWatch::ReadFaults(absl::Time now) {
  constexpr int kMaxLines = 256;
  for (int i = 0; i < kMaxLines; ++i) {
    const std::optional<std::string> line = child_->ReadLine();
    if (!line) break;
    if (*line == kNothingToWatch) starts_left_ = 0;
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(*line, absl::MaxSplits(' ', 1));
    int64_t nanoseconds = 0;
    const std::optional<v1::GpuFault> fault = LastMessage<v1::GpuFault>(parts.second);
    if (!fault || !absl::SimpleAtoi(parts.first, &nanoseconds)) continue;
    const absl::Duration age = MonotonicNow() - absl::FromUnixNanos(nanoseconds);
    by_uuid_[fault->uuid()] = {.fault = *fault, .time = now - age};
  }
  if (child_->closed()) child_.reset();
}

void ReportGpuFaultsAndExit() {
  platform::BecomeBackgroundService();
  platform::ParentChannel parent;
  // This thread stays out of the driver, so that it is sure to see the parent go.
  std::thread([&parent] {
    absl::StatusOr<Nvml> nvml = Nvml::Open();
    if (nvml.ok() && nvml->count() > 0) FaultReporter(*std::move(nvml), parent).Run();
    parent.WriteLine(kNothingToWatch);
    std::_Exit(EXIT_SUCCESS);
  }).detach();
  while (!parent.closed()) parent.ReadLine(kCheckInterval);
  std::_Exit(EXIT_SUCCESS);
}

}  // namespace hangdog::gpu
