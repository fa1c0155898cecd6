// Learns of Xid errors and lost GPUs through a child process, so that no driver can hang the
// caller.
#ifndef HANGDOG_CLIENT_GPU_FAULTS_H_
#define HANGDOG_CLIENT_GPU_FAULTS_H_

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/time/time.h"
#include "client/platform/channels.h"
#include "client/platform/files.h"
#include "hangdog/v1/resources.pb.h"

namespace hangdog::gpu {

// Neither a call nor the destructor ever waits for the driver. One object is for one thread at a
// time. The child ends with the object or with this process, and at once where there is no NVML.
class GpuFaultWatch {
 public:
  explicit GpuFaultWatch(std::filesystem::path hangdog = platform::ExecutablePath())
      : hangdog_(std::move(hangdog)) {}

  // The latest fault of each of the machine's GPUs, whoever uses it, since the first call. The
  // loss of a GPU does not replace the Xid that said it had fallen off the bus.
  std::vector<v1::GpuFault> Poll(absl::Time now);

 private:
  struct TimedFault {
    v1::GpuFault fault;
    absl::Time time;
  };

  void ReadFaults(absl::Time now);

  std::filesystem::path hangdog_;
  std::unique_ptr<platform::ChildChannel> child_;
  // A child that crashes is replaced, but not for ever.
  int starts_left_ = 3;
  absl::Time next_start_ = absl::InfinitePast();
  std::map<std::string, TimedFault> by_uuid_;
};

// The child. It runs until its stdin closes.
inline constexpr char kGpuFaultsCommand[] = "internal-gpu-faults";
[[noreturn]] void ReportGpuFaultsAndExit();

}  // namespace hangdog::gpu

#endif  // HANGDOG_CLIENT_GPU_FAULTS_H_
