// The hidden subcommands that client/gpu and client/doctor run as children.
#ifndef HANGDOG_CLI_HELPER_COMMANDS_H_
#define HANGDOG_CLI_HELPER_COMMANDS_H_

#include "CLI/App.hpp"

namespace hangdog::cli {

void AddHelperCommands(CLI::App& app, int& exit_status);

}  // namespace hangdog::cli

#endif  // HANGDOG_CLI_HELPER_COMMANDS_H_
