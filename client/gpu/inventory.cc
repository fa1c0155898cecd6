#include "client/gpu/inventory.h"

#include <chrono>
#include <cstdlib>

#include "client/gpu/child.h"
#include "client/gpu/driver.h"
#include "common/base/detached.h"

namespace hangdog::gpu {
namespace {

// NVML only adds detail, and is quick once CUDA has woken the GPUs.
constexpr absl::Duration kNvmlTimeout = absl::Seconds(2);

// Every GPU that NVML counts. Nothing if it is missing or does not start.
std::optional<std::vector<v1::Gpu>> QueryNvml() {
  const absl::StatusOr<Nvml> nvml = Nvml::Open();
  if (!nvml.ok()) return std::nullopt;
  std::vector<v1::Gpu> gpus(nvml->count());
  for (int gpu = 0; gpu < nvml->count(); ++gpu) gpus[gpu] = nvml->Describe(gpu);
  return gpus;
}

void AddNvmlDetails(v1::GpuInventory& inventory) {
  const auto all = CallWithTimeout(QueryNvml, kNvmlTimeout).value_or(std::nullopt);
  if (!all) return;
  inventory.set_installed(static_cast<int>(all->size()));
  for (v1::Gpu& gpu : *inventory.mutable_visible()) {
    for (const v1::Gpu& info : *all) {
      if (info.has_used_bytes() && info.uuid() == gpu.uuid()) gpu.set_used_bytes(info.used_bytes());
    }
  }
}

v1::GpuInventory TimedOutInventory() {
  v1::GpuInventory inventory;
  inventory.set_driver(v1::DRIVER_STATE_TIMED_OUT);
  return inventory;
}

v1::GpuInventory ReadInventory(const absl::StatusOr<platform::ProgramResult>& child) {
  if (child.ok()) {
    if (auto inventory = LastMessage<v1::GpuInventory>(child->out)) return *std::move(inventory);
    if (child->timed_out) return TimedOutInventory();
  }
  v1::GpuInventory unknown;
  unknown.set_driver_error(FailureText(child));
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
  for (const auto& [name, value] : options.environment) {
    if (name == "CUDA_VISIBLE_DEVICES") inventory.set_cuda_visible_devices(ValidUtf8(value));
    if (name == "NVIDIA_VISIBLE_DEVICES") inventory.set_nvidia_visible_devices(ValidUtf8(value));
  }
  inventory.set_in_container(platform::InContainer());
  return inventory;
}

const std::vector<v1::MemoryPool>& GpuMemorySampler::Poll(absl::Time now) {
  if (!reading_.valid()) {
    if (now < next_reading_) return pools_;
    reading_ = StartDetached([hangdog = hangdog_.string()] {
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

void ListGpusAndExit(absl::Duration limit, const std::vector<std::string>& unset) {
  for (const std::string& name : unset) platform::UnsetVariable(name);
  v1::GpuInventory inventory =
      CallWithTimeout(QueryCudaDriver, limit).value_or(TimedOutInventory());
  PrintMessageLine(inventory);
  if (inventory.driver() != v1::DRIVER_STATE_TIMED_OUT) {
    AddNvmlDetails(inventory);
    PrintMessageLine(inventory);
  }
  std::_Exit(EXIT_SUCCESS);
}

void PrintGpuMemoryAndExit(absl::Duration limit) {
  const auto answer = CallWithTimeout(QueryNvml, limit);
  if (!answer) std::_Exit(EXIT_FAILURE);
  v1::HostMemory memory;
  for (const v1::Gpu& gpu : answer->value_or(std::vector<v1::Gpu>())) {
    if (!gpu.has_used_bytes()) continue;
    v1::MemoryPool& pool = *memory.add_pools();
    pool.set_kind(v1::POOL_KIND_GPU);
    pool.set_id(gpu.uuid());
    pool.set_device_name(gpu.name());
    pool.set_used_bytes(gpu.used_bytes());
    pool.set_limit_bytes(gpu.total_bytes());
  }
  PrintMessageLine(memory);
  std::_Exit(EXIT_SUCCESS);
}

}  // namespace hangdog::gpu
