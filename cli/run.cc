#include "client/supervisor/run.h"

#include <memory>

#include "cli/commands.h"
#include "cli/flags.h"
#include "cli/watch_flags.h"
#include "client/platform/subprocess.h"
#include "client/platform/system.h"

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

// The flags that the user gave. The agent inherits the variables, and those must stay there: other
// users can read arguments, and a webhook's URL is a secret.
std::vector<std::string> AgentArguments(const CLI::App& run) {
  std::vector<std::string> arguments;
  for (const CLI::Option* flag : run.get_options()) {
    if (flag->results().empty()) continue;
    const std::string& value = flag->results().back();
    if (platform::GetVariable(flag->get_envname()) == value) continue;
    arguments.push_back(flag->get_name() + "=" + value);
  }
  return arguments;
}

// With these, a job's own processes reach the same coordinator, from any folder.
platform::EnvironmentChanges JobVariables(const WatchFlags& flags) {
  const rpc::SecretFiles files = flags.coordinator.files.Absolute();
  platform::EnvironmentChanges variables = {{"HANGDOG_COORDINATOR", flags.coordinator.address},
                                            {"HANGDOG_JOB", flags.job},
                                            {"HANGDOG_TOKEN_FILE", files.token},
                                            {"HANGDOG_TLS_CA", files.tls_ca},
                                            {"HANGDOG_TLS_CERT", files.tls_cert},
                                            {"HANGDOG_TLS_KEY", files.tls_key}};
  std::erase_if(variables, [](const auto& variable) { return variable.second.empty(); });
  return variables;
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
  run->callback([run, flags, command = TakeCommand(*run, arguments), &exit_status] {
    if (command.empty()) {
      throw CLI::ValidationError("name the command to watch: hangdog run -- python train.py");
    }
    CheckWatchFlags(*flags);
    exit_status = supervisor::Run({.command = command,
                                   .agent_flags = AgentArguments(*run),
                                   .gpus_per_rank = flags->gpus_per_rank,
                                   .nccl_plugin = flags->nccl_plugin,
                                   .observe_only = flags->observe_only,
                                   .environment = JobVariables(*flags)});
  });
}

}  // namespace hangdog::cli
