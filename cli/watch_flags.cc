#include "cli/watch_flags.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "cli/connect_flags.h"
#include "cli/flags.h"
#include "server/web/page_address.h"

namespace hangdog::cli {

void AddWatchFlags(CLI::App& command, WatchFlags& flags) {
  AddPath(command, "--report-dir", "DIR",
          "Where incidents are saved; else a new folder under hangdog-reports/", flags.report_dir);
  AddDuration(command, "--stall-after",
              "Warn when others have waited this long for a rank that shows no sign of work",
              flags.stall_after);
  AddDuration(command, "--busy-after", "The same for a rank that is working", flags.busy_after);
  AddDuration(command, "--abort-after", "End a job that has stalled this long, proof or not",
              flags.abort_after);
  AddSwitch(command, "--observe-only", "Never end the job", flags.observe_only);
  AddSwitch(command, "--native-stacks", "Add C and C++ frames to every stack", flags.native_stacks);
  AddSwitch(command, "--nccl-plugin", "Have NCCL report when its calls begin and end on the GPU",
            flags.nccl_plugin);
  AddValue(command, "--gpus-per-rank", "N", "How many GPUs each rank uses",
           "a whole number from 1 up", [&flags](const std::string& value) {
             return absl::SimpleAtoi(value, &flags.gpus_per_rank) && flags.gpus_per_rank > 0;
           });
  AddConnectFlags(command, flags.coordinator);
  AddJobFlag(command, "The job's name at the coordinator, the same on all its hosts", flags.job);
  AddHookFlags(command, flags.hooks);
  AddHttpFlag(command, flags.http);
}

absl::Status CheckWatchFlags(const WatchFlags& flags) {
  if (!flags.http.empty()) {
    absl::Status status = web::CheckPageAddress(flags.http, !flags.coordinator.files.token.empty());
    if (!status.ok()) return status;
  }
  if (flags.coordinator.address.empty()) return rpc::ReadSecrets(flags.coordinator.files).status();
  if (flags.job.empty()) {
    return absl::InvalidArgumentError(
        "with --coordinator, also give --job NAME (or HANGDOG_JOB): any name, the same on all of "
        "this training's hosts");
  }
  return rpc::CheckEndpoint(flags.coordinator).status();
}

std::vector<std::string> ToArguments(const WatchFlags& flags) {
  std::vector<std::string> arguments = {
      "--stall-after=" + absl::FormatDuration(flags.stall_after),
      "--busy-after=" + absl::FormatDuration(flags.busy_after),
      "--abort-after=" + absl::FormatDuration(flags.abort_after),
      absl::StrCat("--observe-only=", flags.observe_only ? "1" : "0"),
      absl::StrCat("--native-stacks=", flags.native_stacks ? "1" : "0")};
  const auto add = [&](const std::string& flag, const std::string& value) {
    if (!value.empty()) arguments.push_back(absl::StrCat(flag, "=", value));
  };
  add("--report-dir", flags.report_dir);
  if (flags.gpus_per_rank > 0) add("--gpus-per-rank", absl::StrCat(flags.gpus_per_rank));
  add("--coordinator", flags.coordinator.address);
  add("--job", flags.job);
  add("--http", flags.http);
  add("--token-file", flags.coordinator.files.token);
  add("--tls-ca", flags.coordinator.files.tls_ca);
  add("--tls-cert", flags.coordinator.files.tls_cert);
  add("--tls-key", flags.coordinator.files.tls_key);
  // Other users can read arguments, so a secret that came in a variable stays there.
  if (platform::GetVariable("HANGDOG_WEBHOOK") != flags.hooks.webhook)
    add("--webhook", flags.hooks.webhook);
  if (platform::GetVariable("HANGDOG_ON_INCIDENT") != flags.hooks.command)
    add("--on-incident", flags.hooks.command);
  return arguments;
}

}  // namespace hangdog::cli
