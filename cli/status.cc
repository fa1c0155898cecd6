// hangdog status, hangdog dump
#include <memory>

#include "cli/commands.h"
#include "cli/connect_flags.h"
#include "cli/flags.h"
#include "cli/job_viewer.h"

namespace hangdog::cli {
namespace {

using Viewer = int (*)(const ViewOptions&);

std::shared_ptr<ViewOptions> AddViewer(CLI::App& command, Viewer show, int& exit_status) {
  auto options = std::make_shared<ViewOptions>();
  command.add_flag("--json", options->json, "Print JSON, on one line");
  AddJobFlag(command, "Only the job of this name", options->job);
  command
      .add_option("--pid", options->run_pid, "Only the hangdog run with this pid, on this machine")
      ->type_name("PID");
  AddConnectFlags(command, options->endpoint);
  command.footer("With no --coordinator, it finds your own runs on this machine.");
  command.callback([options, show, &exit_status] {
    if (options->run_pid < 0) throw CLI::ValidationError("--pid must be a process's number");
    if (options->run_pid != 0) options->endpoint = {};
    if (!options->endpoint.address.empty()) {
      Require(rpc::CheckEndpoint(options->endpoint).status());
    }
    exit_status = show(*options);
  });
  return options;
}

}  // namespace

void AddStatus(CLI::App& app, int& exit_status) {
  CLI::App* status =
      app.add_subcommand("status", "Viewer what each rank of a running job is doing");
  status->add_flag("--watch", AddViewer(*status, ShowStatus, exit_status)->watch,
                   "Viewer it anew every second, until Ctrl-C");
  AddViewer(*app.add_subcommand("dump", "Print the stacks of a running job, without disturbing it"),
            ShowStacks, exit_status);
}

}  // namespace hangdog::cli
