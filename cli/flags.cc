#include "cli/flags.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "client/platform/subprocess.h"
#include "client/supervisor/duration.h"
#include "common/rpc/address.h"
#include "server/web/page_address.h"

namespace hangdog::cli {
namespace {

std::string VariableOf(const std::string& flag) {
  std::string variable = "HANGDOG_" + absl::AsciiStrToUpper(flag.substr(2));
  std::ranges::replace(variable, '-', '_');
  return variable;
}

CLI::Option* Finish(const CLI::App& command, CLI::Option* option, const std::string& expected,
                    const StoreValue& store) {
  const std::string flag = option->get_name();
  const std::string variable = VariableOf(flag);
  return option->envname(variable)->take_last()->each([=, &command](const std::string& value) {
    // CLI11 reads the variables of all subcommands, chosen or not.
    if (!command.parsed() || store(value)) return;
    const bool from_variable = platform::GetVariable(variable) == value;
    throw CLI::ConversionError(absl::StrCat(from_variable ? variable : flag, " must be ", expected,
                                            ", not '", value, "'"));
  });
}

}  // namespace

CLI::Option* AddValue(CLI::App& command, const std::string& flag, const std::string& type,
                      const std::string& help, const std::string& expected,
                      const StoreValue& store) {
  return Finish(command, command.add_option(flag)->description(help), expected, store)
      ->type_name(type);
}

CLI::Option* AddPath(CLI::App& command, const std::string& flag, const std::string& type,
                     const std::string& help, std::string& target) {
  return AddValue(command, flag, type, help,
                  type == "DIR" ? "the name of a folder" : "the name of a file",
                  [&target](const std::string& value) {
                    target = value;
                    return !value.empty() && !value.starts_with("--");
                  });
}

CLI::Option* AddAddress(CLI::App& command, const std::string& flag, const std::string& help,
                        std::string& target) {
  return AddValue(command, flag, "HOST:PORT", help, "HOST:PORT, such as node1:29600",
                  [&target](const std::string& value) {
                    const absl::StatusOr<Address> address = ParseAddress(value);
                    if (address.ok()) target = address->text();
                    return address.ok();
                  })
      ->default_str(target);
}

CLI::Option* AddHttpFlag(CLI::App& command, std::string& target) {
  return AddValue(command, "--http", "HOST:PORT", "Show a live web page and /metrics there",
                  "HOST:PORT, such as 127.0.0.1:8080", [&target](const std::string& value) {
                    target = value;
                    return web::CheckPageAddress(value, /*has_token=*/true).ok();
                  });
}

CLI::Option* AddDuration(CLI::App& command, const std::string& flag, const std::string& help,
                         absl::Duration& target) {
  const bool never = target == absl::InfiniteDuration();
  return AddValue(command, flag, "TIME", help,
                  "a time above zero, such as 10s, 5m or 1h30m, or never",
                  [&target](const std::string& value) {
                    const std::optional<absl::Duration> parsed = supervisor::ParseDuration(value);
                    if (parsed) target = *parsed;
                    return parsed.has_value();
                  })
      ->default_str(never ? "never" : absl::FormatDuration(target));
}

CLI::Option* AddSwitch(CLI::App& command, const std::string& flag, const std::string& help,
                       bool& target) {
  return Finish(command, command.add_flag(flag)->description(help), "1 or 0",
                [&target](const std::string& value) {
                  const std::string word = absl::AsciiStrToLower(value);
                  return absl::SimpleAtob(word == "on" ? "1" : word == "off" ? "0" : word, &target);
                });
}

void Require(const absl::Status& status) {
  if (!status.ok()) throw CLI::ValidationError(std::string(status.message()));
}

}  // namespace hangdog::cli
