#include "client/doctor/doctor.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "client/doctor/inspect_torch.h"
#include "client/platform/network.h"
#include "client/platform/process.h"
#include "client/platform/subprocess.h"
#include "client/platform/system.h"
#include "client/resources/host_memory.h"

namespace hangdog::doctor {
namespace {

constexpr int kDefaultPort = 29500;
constexpr int kLastPort = 65535;
constexpr absl::Duration kNameTimeout = absl::Seconds(3);

std::string ListenerText(int port) {
  const std::optional<platform::Pid> pid = platform::FindListener(port);
  if (!pid) return "";
  const auto process = *pid == 0 ? nullptr : platform::ProcessHandle::Open(*pid);
  const auto info = process ? process->Read() : std::nullopt;
  return info ? absl::StrCat(info->name, " (pid ", *pid, ")") : "another user's program";
}

PortFacts GatherPort() {
  PortFacts facts = {.setting = platform::GetVariable("MASTER_PORT")};
  int port = kDefaultPort;
  if (facts.setting && (!absl::SimpleAtoi(*facts.setting, &port) || port < 0 || port > kLastPort)) {
    return facts;
  }
  facts.port = port;
  facts.bind = platform::TryBindingPort(port);
  if (!facts.bind.ok()) facts.owner = ListenerText(port);
  return facts;
}

NameFacts GatherName(const std::string& name) {
  return {.name = name,
          .resolved = platform::ResolveName(name, kNameTimeout),
          .hosts_file = platform::HostsFile()};
}

void CheckNetwork(const Plan& plan, const TorchFacts& torch, std::vector<Check>& checks) {
  bool master_elsewhere = false;
  if (const std::optional<std::string> name = platform::GetVariable("MASTER_ADDR")) {
    const NameFacts master = GatherName(*name);
    master_elsewhere = master.resolved.ok() && !master.resolved->local;
    checks.push_back(CheckMasterAddress(plan, master));
  }
  checks.push_back(master_elsewhere ? Check::Skipped(topic::kPort, "it is on another machine")
                                    : CheckPort(plan, GatherPort()));
  const NameFacts host = GatherName(platform::HostName());
  checks.push_back(CheckHostName(plan, host));
  checks.push_back(CheckAdapter(plan, host,
                                {.adapters = platform::ListAdapters(),
                                 .chosen = platform::GetVariable("GLOO_SOCKET_IFNAME"),
                                 .only_gloo = torch.backends == std::vector<std::string>{"gloo"}}));
}

}  // namespace

Checklist RunChecks(const DoctorOptions& options) {
  const v1::GpuInventory gpus =
      options.gpus_per_rank == 0
          ? v1::GpuInventory()
          : gpu::DiscoverGpus(platform::EnvironmentWith({}), options.gpu_timeout);
  const Plan plan = MakePlan(options.ranks, options.workers, options.gpus_per_rank, gpus);
  const v1::HostMemory memory = resources::ReadHostMemory();

  std::vector<Check> checks = {CheckGpus(plan, gpus)};
  const bool gpus_failed = checks.front().failed();
  const TorchFacts torch = gpus_failed ? TorchFacts() : InspectTorch(options.python);
  if (!gpus_failed) {
    checks.push_back(CheckTorch(plan, torch, gpus));
    checks.push_back(CheckMemory(plan, torch, memory));
  }
  if (torch.windows) {
    checks.push_back(CheckPageFile(memory));
  } else {
    checks.push_back(CheckShm(plan, memory));
    checks.push_back(CheckOpenFiles(plan, platform::ReadOpenFilesLimit()));
  }
  if (gpus_failed) {
    checks.push_back(Check::Skipped(
        "The rest", "PyTorch, memory and the network wait for the GPUs to be fixed"));
  } else {
    CheckNetwork(plan, torch, checks);
  }
  return {.plan = plan, .checks = std::move(checks)};
}

}  // namespace hangdog::doctor
