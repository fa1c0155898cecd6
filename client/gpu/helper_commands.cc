#include "client/gpu/helper_commands.h"

#include <cstdlib>
#include <iostream>

#include "absl/strings/str_cat.h"
#include "client/gpu/message_lines.h"
#include "client/platform/gpus.h"
#include "client/platform/memory.h"
#include "client/platform/system.h"
#include "client/platform/timeout.h"
#include "common/text/words.h"
#include "hangdog/v1/resources.pb.h"

namespace hangdog::doctor {
namespace {

// NVML only adds detail, and is quick once CUDA has woken the GPUs.
constexpr absl::Duration kNvmlPatience = absl::Seconds(2);

void PrintLine(const google::protobuf::Message& message) {
  std::cout << MessageLine(message) << '\n' << std::flush;
}

v1::GpuInventory AskDriver(absl::Duration limit) {
  v1::GpuInventory inventory;
  const auto driver = platform::CallWithTimeout(platform::QueryCudaDriver, limit);
  if (!driver) {
    inventory.set_driver(v1::DRIVER_STATE_TIMED_OUT);
  } else if (absl::IsNotFound(driver->status())) {
    inventory.set_driver(v1::DRIVER_STATE_ABSENT);
  } else if (!driver->ok()) {
    inventory.set_driver(v1::DRIVER_STATE_FAILED);
    inventory.set_driver_error(ValidUtf8(std::string(driver->status().message())));
  } else {
    inventory.set_driver(v1::DRIVER_STATE_READY);
    inventory.set_cuda_version((*driver)->version);
    for (const platform::GpuInfo& info : (*driver)->gpus) {
      v1::Gpu& gpu = *inventory.add_visible();
      gpu.set_name(ValidUtf8(info.name));
      gpu.set_uuid(info.uuid);
      gpu.set_total_bytes(info.total_bytes);
    }
  }
  return inventory;
}

void AddNvml(v1::GpuInventory& inventory) {
  const auto all =
      platform::CallWithTimeout(platform::QueryNvml, kNvmlPatience).value_or(std::nullopt);
  if (!all) return;
  inventory.set_installed(static_cast<int>(all->size()));
  for (v1::Gpu& gpu : *inventory.mutable_visible()) {
    for (const platform::GpuInfo& info : *all) {
      if (info.used_bytes && info.uuid == gpu.uuid()) gpu.set_used_bytes(*info.used_bytes);
    }
  }
}

}  // namespace

std::string SecondsArgument(absl::Duration duration) {
  return absl::StrCat(absl::ToDoubleSeconds(duration));
}

std::string QueryEndingText(platform::ExitStatus exit) {
  return exit.signal != 0 ? "the query died of " + platform::SignalName(exit.signal)
                          : absl::StrCat("the query ended with status ", exit.code);
}

void ListGpusAndExit(absl::Duration limit, const std::vector<std::string>& unset) {
  for (const std::string& name : unset) platform::UnsetVariable(name);
  v1::GpuInventory inventory = AskDriver(limit);
  PrintLine(inventory);
  if (inventory.driver() != v1::DRIVER_STATE_TIMED_OUT) {
    AddNvml(inventory);
    PrintLine(inventory);
  }
  std::_Exit(EXIT_SUCCESS);
}

void PrintGpuMemoryAndExit(absl::Duration limit) {
  const auto answer = platform::CallWithTimeout(platform::QueryNvml, limit);
  if (!answer) std::_Exit(EXIT_FAILURE);
  v1::HostMemory memory;
  for (const platform::GpuInfo& gpu : answer->value_or(std::vector<platform::GpuInfo>())) {
    if (!gpu.used_bytes) continue;
    v1::MemoryPool& pool = *memory.add_pools();
    pool.set_kind(v1::POOL_KIND_GPU);
    pool.set_id(ValidUtf8(gpu.uuid));
    pool.set_device_name(ValidUtf8(gpu.name));
    pool.set_used_bytes(*gpu.used_bytes);
    pool.set_limit_bytes(gpu.total_bytes);
  }
  PrintLine(memory);
  std::_Exit(EXIT_SUCCESS);
}

int PrintPrivateBytes(platform::Pid pid) {
  const std::optional<uint64_t> bytes = platform::ReadPrivateBytes(pid);
  if (!bytes) return EXIT_FAILURE;
  std::cout << *bytes << '\n';
  return EXIT_SUCCESS;
}

}  // namespace hangdog::doctor
