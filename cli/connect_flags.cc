#include "cli/connect_flags.h"

#include <filesystem>

#include "absl/strings/str_cat.h"
#include "cli/flags.h"
#include "common/rpc/limits.h"

namespace hangdog::cli {
namespace {

std::string Absolute(const std::string& file) {
  if (file.empty()) return file;
  std::error_code error;
  const std::string absolute = std::filesystem::absolute(file, error).string();
  return error ? file : absolute;
}

}  // namespace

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

void AddJobFlag(CLI::App& command, const std::string& help, std::string& job) {
  AddValue(command, "--job", "NAME", help,
           absl::StrCat("a name of up to ", kLongestJobName, " bytes, such as resnet-run-7"),
           [&job](const std::string& value) {
             job = value;
             return CheckJobName(value).ok() && !value.starts_with("--");
           });
}

platform::EnvironmentChanges ToVariables(const rpc::Endpoint& endpoint, const std::string& job) {
  const rpc::SecretFiles& files = endpoint.files;
  platform::EnvironmentChanges variables = {
      {"HANGDOG_COORDINATOR", endpoint.address},      {"HANGDOG_JOB", job},
      {"HANGDOG_TOKEN_FILE", Absolute(files.token)},  {"HANGDOG_TLS_CA", Absolute(files.tls_ca)},
      {"HANGDOG_TLS_CERT", Absolute(files.tls_cert)}, {"HANGDOG_TLS_KEY", Absolute(files.tls_key)}};
  std::erase_if(variables, [](const auto& variable) { return variable.second.empty(); });
  return variables;
}

}  // namespace hangdog::cli
