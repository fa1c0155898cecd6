#include "cli/flags.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "client/platform/subprocess.h"
#include "client/supervisor/duration.h"
#include "common/rpc/limits.h"

namespace hangdog::cli {
namespace {

std::string VariableOf(const std::string& flag) {
  std::string variable = "HANGDOG_" + absl::AsciiStrToUpper(flag.substr(2));
  std::ranges::replace(variable, '-', '_');
  return variable;
}

CLI::Option* Bind(const CLI::App& command, CLI::Option* option, const std::string& expected,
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
  return Bind(command, command.add_option(flag)->description(help), expected, store)
      ->type_name(type);
}

void AddPath(CLI::App& command, const std::string& flag, const std::string& type,
             const std::string& help, std::string& target) {
  AddValue(command, flag, type, help, type == "DIR" ? "the name of a folder" : "the name of a file",
           [&target](const std::string& value) {
             target = value;
             return !value.empty() && !value.starts_with("--");
           });
}

void AddAddress(CLI::App& command, const std::string& flag, const std::string& help,
                std::string& target) {
  AddValue(command, flag, "HOST:PORT", help, "HOST:PORT, such as node1:29600",
           [&target](const std::string& value) {
             const absl::StatusOr<HostPort> address = ParseAddress(value);
             if (address.ok()) target = address->text();
             return address.ok();
           })
      ->default_str(target);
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

void AddSwitch(CLI::App& command, const std::string& flag, const std::string& help, bool& target) {
  Bind(command, command.add_flag(flag)->description(help), "1 or 0",
       [&target](const std::string& value) {
         const std::string word = absl::AsciiStrToLower(value);
         return absl::SimpleAtob(word == "on" ? "1" : word == "off" ? "0" : word, &target);
       });
}

void AddConnectFlags(CLI::App& command, rpc::Endpoint& endpoint) {
  rpc::SecretFiles& files = endpoint.files;
  AddAddress(command, "--coordinator", "Where hangdog serve listens", endpoint.address);
  AddPath(command, "--token-file", "FILE", "A copy of the coordinator's token; else your own",
          files.token);
  AddPath(command, "--tls-ca", "FILE",
          "Trust a coordinator whose --tls-cert this certificate has signed", files.tls_ca);
  AddPath(command, "--tls-cert", "FILE", "This host's certificate, for mutual TLS", files.tls_cert);
  AddPath(command, "--tls-key", "FILE", "That certificate's key", files.tls_key);
}

void AddJobFlag(CLI::App& command, const std::string& help, std::string& target) {
  AddValue(command, "--job", "NAME", help,
           absl::StrCat("a name of up to ", kMaxJobNameBytes, " bytes, such as resnet-run-7"),
           [&target](const std::string& value) {
             target = value;
             return CheckJobName(value).ok() && !value.starts_with("--");
           });
}

void Require(const absl::Status& status) {
  if (!status.ok()) throw CLI::ValidationError(std::string(status.message()));
}

void RequireTokenUnlessLoopback(const HostPort& address, const rpc::SecretFiles& files,
                                const std::string& risk) {
  if (IsLoopback(address.host) || !files.token.empty()) return;
  throw CLI::ValidationError(absl::StrCat(
      "other machines ", risk, " ", address.text(),
      ", so it needs a token. Make one with: hangdog token token.txt; then add: --token-file "
      "token.txt"));
}

}  // namespace hangdog::cli
