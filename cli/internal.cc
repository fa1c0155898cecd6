// hangdog internal-*
#include <memory>
#include <string>
#include <vector>

#include "cli/commands.h"
#include "client/doctor/inspect_torch.h"
#include "client/gpu/faults.h"
#include "client/gpu/inventory.h"
#include "client/gpu/state.h"

namespace hangdog::cli {
namespace {

struct InternalFlags {
  double seconds = 0;
  std::vector<std::string> variables;
  platform::Pid pid = 0;
};

}  // namespace

void AddInternal(CLI::App& app, int& exit_status) {
  const auto flags = std::make_shared<InternalFlags>();
  const auto add = [&](const char* name) { return app.add_subcommand(name)->group(""); };

  CLI::App* list = add(gpu::kListGpusCommand);
  list->add_option("seconds", flags->seconds)->required();
  list->add_option("unset", flags->variables);
  list->callback(
      [flags] { gpu::ListGpusAndExit(absl::Seconds(flags->seconds), flags->variables); });

  CLI::App* memory = add(gpu::kGpuMemoryCommand);
  memory->add_option("seconds", flags->seconds)->required();
  memory->callback([flags] { gpu::PrintGpuMemoryAndExit(absl::Seconds(flags->seconds)); });

  CLI::App* state = add(gpu::kGpuStateCommand);
  state->add_option("seconds", flags->seconds)->required();
  state->callback([flags] { gpu::PrintGpuStateAndExit(absl::Seconds(flags->seconds)); });

  add(gpu::kGpuFaultsCommand)->callback(gpu::ReportGpuFaultsAndExit);

  CLI::App* bytes = add(doctor::kPrivateBytesCommand);
  bytes->add_option("pid", flags->pid)->required();
  bytes->callback([flags, &exit_status] { exit_status = doctor::PrintPrivateBytes(flags->pid); });
}

}  // namespace hangdog::cli
