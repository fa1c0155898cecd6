#include "client/supervisor/run.h"

#include <memory>

#include "cli/commands.h"
#include "cli/connect_flags.h"
#include "cli/flags.h"
#include "cli/watch_flags.h"

namespace hangdog::cli {
namespace {

// Cuts off everything after "--" or after the last flag. CLI11 must not see those words: it would
// read "[a,b]" as a list.
std::vector<std::string> TakeCommand(const CLI::App& run, std::vector<std::string>& arguments) {
  if (arguments.empty() || arguments[0] != run.get_name()) return {};
  auto word = arguments.begin() + 1;
  while (word != arguments.end() && word->starts_with('-') && *word != "--") {
    const CLI::Option* flag = run.get_option_no_throw(*word++);
    const bool takes_value = flag != nullptr && flag->get_items_expected_min() > 0;
    if (takes_value && word != arguments.end() && *word != "--") ++word;
  }
  const bool marked = word != arguments.end() && *word == "--";
  std::vector<std::string> command(marked ? word + 1 : word, arguments.end());
  arguments.erase(word, arguments.end());
  return command;
}

}  // namespace

void AddRun(CLI::App& app, std::vector<std::string>& arguments, int& exit_status) {
  CLI::App* run = app.add_subcommand("run", "Watch a command and all that it starts");
  run->footer(
      "The command comes last:\n"
      "  hangdog run [OPTIONS] -- python train.py --gpus=4\n\n"
      "Exits with the command's status, or with 124 if it failed because hangdog ended a job.");
  const auto flags = std::make_shared<WatchFlags>();
  AddWatchFlags(*run, *flags);
  run->callback([flags, command = TakeCommand(*run, arguments), &exit_status] {
    if (command.empty()) {
      throw CLI::ValidationError("name the command to watch: hangdog run -- python train.py");
    }
    Require(CheckWatchFlags(*flags));
    exit_status = supervisor::Run({.command = command,
                                   .agent_flags = ToArguments(*flags),
                                   .gpus_per_rank = flags->gpus_per_rank,
                                   .nccl_plugin = flags->nccl_plugin,
                                   .observe_only = flags->observe_only,
                                   .environment = ToVariables(flags->coordinator, flags->job)});
  });
}

}  // namespace hangdog::cli
