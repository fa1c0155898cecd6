// The flags that say how to reach a coordinator.
#ifndef HANGDOG_CLI_CONNECT_FLAGS_H_
#define HANGDOG_CLI_CONNECT_FLAGS_H_

#include <string>

#include "CLI/App.hpp"
#include "client/platform/subprocess.h"
#include "client/rpc/connection.h"

namespace hangdog::cli {

// --coordinator, --token-file and --tls-*. `endpoint` must outlive the parsing.
void AddConnectFlags(CLI::App& command, rpc::Endpoint& endpoint);

void AddJobFlag(CLI::App& command, const std::string& help, std::string& job);

// The variables by which a job's own processes reach the same coordinator, from any folder.
platform::EnvironmentChanges ToVariables(const rpc::Endpoint& endpoint, const std::string& job);

}  // namespace hangdog::cli

#endif  // HANGDOG_CLI_CONNECT_FLAGS_H_
