#include "cli/helper_commands.h"

#include <memory>
#include <string>
#include <vector>

#include "client/preflight/gpu_faults.h"
#include "client/preflight/gpu_state.h"
#include "client/preflight/helper_commands.h"

namespace hangdog::cli {
namespace {

struct Arguments {
  double seconds = 0;
  std::vector<std::string> variables;
  platform::Pid pid = 0;
};

}  // namespace

void AddHelperCommands(CLI::App& app, int& exit_status) {
  const auto arguments = std::make_shared<Arguments>();
  const auto add = [&](const char* name) { return app.add_subcommand(name)->group(""); };

  CLI::App* list = add(preflight::kListGpusCommand);
  list->add_option("seconds", arguments->seconds)->required();
  list->add_option("unset", arguments->variables);
  list->callback([arguments] {
    preflight::ListGpusAndExit(absl::Seconds(arguments->seconds), arguments->variables);
  });

  CLI::App* memory = add(preflight::kGpuMemoryCommand);
  memory->add_option("seconds", arguments->seconds)->required();
  memory->callback(
      [arguments] { preflight::PrintGpuMemoryAndExit(absl::Seconds(arguments->seconds)); });

  CLI::App* state = add(preflight::kGpuStateCommand);
  state->add_option("seconds", arguments->seconds)->required();
  state->callback(
      [arguments] { preflight::PrintGpuStateAndExit(absl::Seconds(arguments->seconds)); });

  add(preflight::kGpuFaultsCommand)->callback(preflight::ReportGpuFaultsAndExit);

  CLI::App* bytes = add(preflight::kPrivateBytesCommand);
  bytes->add_option("pid", arguments->pid)->required();
  bytes->callback(
      [arguments, &exit_status] { exit_status = preflight::PrintPrivateBytes(arguments->pid); });
}

}  // namespace hangdog::cli
