// Adds to a host's report what memory and which GPUs its processes have.
#ifndef HANGDOG_CLIENT_AGENT_PROCESS_RESOURCE_METER_H_
#define HANGDOG_CLIENT_AGENT_PROCESS_RESOURCE_METER_H_

#include <cstdint>
#include <future>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "client/gpu/faults.h"
#include "client/gpu/inventory.h"
#include "hangdog/v1/coordinator.pb.h"

namespace hangdog::agent {

// Never waits for a GPU driver. Not thread-safe.
class ResourceMeter {
 public:
  // `report` has its processes, found just before. Returns whether memory is steady: no kind has
  // grown by much of the room left to it since the last report. A forecast needs frequent readings
  // only when that is not so.
  bool AddTo(v1::WatchRequest& report, absl::Time now);

 private:
  struct Size {
    uint64_t bytes = 0;
    absl::Time measured = absl::InfinitePast();
  };

  void MeasureProcesses(v1::WatchRequest& report, absl::Time now);
  void MarkKillsForMemory(v1::WatchRequest& report, absl::Time now);
  void AddGpus(v1::WatchRequest& report, absl::Time now);
  void AddGpuFaults(v1::WatchRequest& report, absl::Time now);
  bool IsSteady(const v1::HostMemory& memory);
  void CountGpus(v1::DeviceContext& context);

  // By Process.id.
  std::map<int64_t, Size> sizes_;
  absl::Time next_worker_reading_ = absl::InfinitePast();
  // Of each pool, in the order of the last report.
  std::vector<uint64_t> used_bytes_;
  std::optional<uint64_t> kills_;
  // When the count of kills rose, once for each that no process of ours has explained yet.
  std::vector<absl::Time> unclaimed_kills_;
  std::set<int64_t> killed_;
  // By environment.
  std::map<std::vector<std::string>, std::shared_future<v1::GpuInventory>> inventories_;
  gpu::GpuMemorySampler gpu_memory_;
  gpu::GpuFaultWatch gpu_faults_;
};

}  // namespace hangdog::agent

#endif  // HANGDOG_CLIENT_AGENT_PROCESS_RESOURCE_METER_H_
