// Asks NVIDIA's driver. These calls can hang or crash, and CUDA is of no use to a process forked
// after them, so only a short-lived child makes them: see client/doctor.
#ifndef HANGDOG_CLIENT_PLATFORM_GPUS_H_
#define HANGDOG_CLIENT_PLATFORM_GPUS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace hangdog::platform {

struct GpuInfo {
  std::string name;
  std::string uuid;
  uint64_t total_bytes = 0;
  std::optional<uint64_t> used_bytes;
};

struct CudaDriver {
  // 12040 for 12.4.
  int version = 0;
  // By ordinal, as this process's CUDA_VISIBLE_DEVICES leaves them.
  std::vector<GpuInfo> gpus;
};

// NOT_FOUND if there is no driver. Any other error is the driver's own.
absl::StatusOr<CudaDriver> QueryCudaDriver();

// Every GPU that NVML counts, in its own order; one that may not be opened has no details.
// Nothing if NVML is missing or does not start.
std::optional<std::vector<GpuInfo>> QueryNvml();

}  // namespace hangdog::platform

#endif  // HANGDOG_CLIENT_PLATFORM_GPUS_H_
