#include "client/gpu/gpus.h"

#include <chrono>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/gpu/helper_commands.h"
#include "client/gpu/message_lines.h"
#include "client/platform/system.h"
#include "client/platform/timeout.h"
#include "common/text/words.h"

namespace hangdog::doctor {
namespace {

std::optional<std::string> FindVariable(const std::vector<std::string>& environment,
                                        const std::string& name) {
  for (const std::string& entry : environment) {
    if (absl::StartsWith(entry, name + "=")) return entry.substr(name.size() + 1);
  }
  return std::nullopt;
}

v1::GpuInventory ReadInventory(const absl::StatusOr<platform::ProgramResult>& child) {
  v1::GpuInventory unknown;
  if (!child.ok()) {
    unknown.set_driver_error(ValidUtf8(std::string(child.status().message())));
  } else if (auto inventory = LastMessage<v1::GpuInventory>(child->out)) {
    return *std::move(inventory);
  } else if (child->timed_out) {
    unknown.set_driver(v1::DRIVER_STATE_TIMED_OUT);
  } else {
    unknown.set_driver_error(QueryEndingText(child->exit));
  }
  return unknown;
}

}  // namespace

v1::GpuInventory DiscoverGpus(const std::vector<std::string>& environment, absl::Duration timeout,
                              const std::filesystem::path& hangdog) {
  std::vector<std::string> argv = {hangdog.string(), kListGpusCommand, SecondsArgument(timeout)};
  platform::ProgramOptions options = {.timeout = timeout};
  // All of it, because variables such as LD_LIBRARY_PATH choose the driver library.
  for (const std::string& entry : environment) {
    const size_t equals = entry.find('=');
    if (equals == std::string::npos) continue;
    options.environment.emplace(entry.substr(0, equals), entry.substr(equals + 1));
  }
  for (const char* name : {"CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"}) {
    if (!options.environment.contains(name)) argv.emplace_back(name);
  }
  v1::GpuInventory inventory = ReadInventory(platform::RunProgram(argv, options));
  if (const auto value = FindVariable(environment, "CUDA_VISIBLE_DEVICES")) {
    inventory.set_cuda_visible_devices(ValidUtf8(*value));
  }
  if (const auto value = FindVariable(environment, "NVIDIA_VISIBLE_DEVICES")) {
    inventory.set_nvidia_visible_devices(ValidUtf8(*value));
  }
  inventory.set_in_container(platform::InContainer());
  return inventory;
}

const std::vector<v1::MemoryPool>& GpuMemorySampler::Poll(absl::Time now) {
  if (!reading_.valid()) {
    if (now < next_reading_) return pools_;
    reading_ = platform::StartDetached([hangdog = hangdog_.string()] {
      return platform::RunProgram({hangdog, kGpuMemoryCommand, SecondsArgument(kDriverTimeout)},
                                  {.timeout = kDriverTimeout});
    });
  } else if (reading_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) {
    const absl::StatusOr<platform::ProgramResult> child = reading_.get();
    const v1::HostMemory memory =
        LastMessage<v1::HostMemory>(child.ok() ? child->out : "").value_or(v1::HostMemory());
    pools_.assign(memory.pools().begin(), memory.pools().end());
    // Children that are stuck in a driver cannot be killed, so they must not pile up.
    interval_ = pools_.empty() ? interval_ * 4 : kInterval;
    next_reading_ = now + interval_;
  }
  return pools_;
}

}  // namespace hangdog::doctor
