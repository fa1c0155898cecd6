#include "cli/helper_commands.h"

#include <memory>
#include <string>
#include <vector>

#include "client/doctor/inspect_torch.h"
#include "client/gpu/faults.h"
#include "client/gpu/inventory.h"
#include "client/gpu/state.h"

namespace hangdog::cli {
namespace {

struct HelperFlags {
  double seconds = 0;
  std::vector<std::string> variables;
  platform::Pid pid = 0;
};

}  // namespace

void AddHelperCommands(CLI::App& app, int& exit_status) {
  const auto arguments = std::make_shared<HelperFlags>();
  const auto add = [&](const char* name) { return app.add_subcommand(name)->group(""); };

  CLI::App* list = add(gpu::kListGpusCommand);
  list->add_option("seconds", arguments->seconds)->required();
  list->add_option("unset", arguments->variables);
  list->callback([arguments] {
    gpu::ListGpusAndExit(absl::Seconds(arguments->seconds), arguments->variables);
  });

  CLI::App* memory = add(gpu::kGpuMemoryCommand);
  memory->add_option("seconds", arguments->seconds)->required();
  memory->callback([arguments] { gpu::PrintGpuMemoryAndExit(absl::Seconds(arguments->seconds)); });

  CLI::App* state = add(gpu::kGpuStateCommand);
  state->add_option("seconds", arguments->seconds)->required();
  state->callback([arguments] { gpu::PrintGpuStateAndExit(absl::Seconds(arguments->seconds)); });

  add(gpu::kGpuFaultsCommand)->callback(gpu::ReportGpuFaultsAndExit);

  CLI::App* bytes = add(doctor::kPrivateBytesCommand);
  bytes->add_option("pid", arguments->pid)->required();
  bytes->callback(
      [arguments, &exit_status] { exit_status = doctor::PrintPrivateBytes(arguments->pid); });
}

}  // namespace hangdog::cli
