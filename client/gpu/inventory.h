// Which GPUs there are, and how full. A child asks the driver, so the caller cannot hang or crash.
#ifndef HANGDOG_CLIENT_GPU_INVENTORY_H_
#define HANGDOG_CLIENT_GPU_INVENTORY_H_

#include <filesystem>
#include <future>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/platform/files.h"
#include "client/platform/subprocess.h"
#include "common/base/timings.h"
#include "hangdog/v1/resources.pb.h"

namespace hangdog::gpu {

inline constexpr absl::Duration kDriverTimeout = kTimings.gpu_driver_timeout;

// The GPUs that a process with `environment` (NAME=value entries) would find. If it lacks
// CUDA_VISIBLE_DEVICES, CUDA_DEVICE_ORDER or NVIDIA_VISIBLE_DEVICES, that counts as unset; any
// other variable that it lacks is this process's. Blocks for up to `timeout`; a failure is told by
// the result's `driver`. Safe in any thread.
v1::GpuInventory DiscoverGpus(const std::vector<std::string>& environment,
                              absl::Duration timeout = kDriverTimeout,
                              const std::filesystem::path& hangdog = platform::ExecutablePath());

// Follows the memory of all the machine's GPUs. Neither a call nor the destructor ever waits for
// the driver. One object is for one thread at a time.
class GpuMemorySampler {
 public:
  explicit GpuMemorySampler(std::filesystem::path hangdog = platform::ExecutablePath())
      : hangdog_(std::move(hangdog)) {}

  // The latest reading, or none if that failed. Call it as often as is convenient: it starts a new
  // reading every few seconds, and ever more rarely while they find no GPU.
  const std::vector<v1::MemoryPool>& Poll(absl::Time now);

 private:
  static constexpr absl::Duration kInterval = absl::Seconds(5);

  std::filesystem::path hangdog_;
  std::future<absl::StatusOr<platform::ProgramResult>> reading_;
  absl::Duration interval_ = kInterval;
  absl::Time next_reading_ = absl::InfinitePast();
  std::vector<v1::MemoryPool> pools_;
};

// Prints the driver's part of a GpuInventory, with the variables in `unset` removed. Then prints it
// again with NVML's part, so that a failing NVML loses nothing else.
inline constexpr char kListGpusCommand[] = "internal-list-gpus";
[[noreturn]] void ListGpusAndExit(absl::Duration limit, const std::vector<std::string>& unset);

// Prints a HostMemory with a pool for each GPU.
inline constexpr char kGpuMemoryCommand[] = "internal-gpu-memory";
[[noreturn]] void PrintGpuMemoryAndExit(absl::Duration limit);

}  // namespace hangdog::gpu

#endif  // HANGDOG_CLIENT_GPU_INVENTORY_H_
