// Flags that can also be given as HANGDOG_* variables: "--stall-after" has HANGDOG_STALL_AFTER. The
// last of several values counts, as wrappers add to flags. Each `target` must outlive the parsing.
#ifndef HANGDOG_CLI_FLAGS_H_
#define HANGDOG_CLI_FLAGS_H_

#include <functional>
#include <string>
#include <utility>

#include "CLI/App.hpp"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/rpc/connection.h"
#include "common/rpc/address.h"

namespace hangdog::cli {

// Stores a flag's value, or returns false.
using StoreValue = std::function<bool(const std::string&)>;

// `type` stands for the value in the help, and `expected` follows "must be".
CLI::Option* AddValue(CLI::App& command, const std::string& flag, const std::string& type,
                      const std::string& help, const std::string& expected,
                      const StoreValue& store);
// `type` is FILE or DIR.
void AddPath(CLI::App& command, const std::string& flag, const std::string& type,
             const std::string& help, std::string& target);
// HOST:PORT
void AddAddress(CLI::App& command, const std::string& flag, const std::string& help,
                std::string& target);
// An infinite duration means never.
CLI::Option* AddDuration(CLI::App& command, const std::string& flag, const std::string& help,
                         absl::Duration& target);
void AddSwitch(CLI::App& command, const std::string& flag, const std::string& help, bool& target);

// --coordinator, --token-file and --tls-*.
void AddConnectFlags(CLI::App& command, rpc::Endpoint& endpoint);
void AddJobFlag(CLI::App& command, const std::string& help, std::string& target);

// Ends the command with this error, if it is one.
void Require(const absl::Status& status);

template <typename T>
T Require(absl::StatusOr<T> result) {
  Require(result.status());
  return *std::move(result);
}

// `risk` is what other machines could do otherwise, and is followed by the address.
void RequireTokenUnlessLoopback(const HostPort& address, const rpc::SecretFiles& files,
                                const std::string& risk);

}  // namespace hangdog::cli

#endif  // HANGDOG_CLI_FLAGS_H_
