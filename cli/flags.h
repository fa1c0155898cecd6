// Flags that can also be given as HANGDOG_* variables: "--stall-after" has HANGDOG_STALL_AFTER. The
// last of several values counts, as wrappers add to flags. Each `target` must outlive the parsing.
#ifndef HANGDOG_CLI_FLAGS_H_
#define HANGDOG_CLI_FLAGS_H_

#include <functional>
#include <string>

#include "CLI/App.hpp"
#include "absl/status/status.h"
#include "absl/time/time.h"

namespace hangdog::cli {

// Stores a flag's value, or returns false.
using StoreValue = std::function<bool(const std::string&)>;

// `type` stands for the value in the help, and `expected` follows "must be".
CLI::Option* AddValue(CLI::App& command, const std::string& flag, const std::string& type,
                      const std::string& help, const std::string& expected,
                      const StoreValue& store);
// `type` is FILE or DIR.
CLI::Option* AddPath(CLI::App& command, const std::string& flag, const std::string& type,
                     const std::string& help, std::string& target);
// HOST:PORT
CLI::Option* AddAddress(CLI::App& command, const std::string& flag, const std::string& help,
                        std::string& target);
// --http HOST:PORT, whose port has no default.
CLI::Option* AddHttpFlag(CLI::App& command, std::string& target);
// An infinite duration means never.
CLI::Option* AddDuration(CLI::App& command, const std::string& flag, const std::string& help,
                         absl::Duration& target);
CLI::Option* AddSwitch(CLI::App& command, const std::string& flag, const std::string& help,
                       bool& target);

// Ends the command with this error, if it is one.
void Require(const absl::Status& status);

}  // namespace hangdog::cli

#endif  // HANGDOG_CLI_FLAGS_H_
