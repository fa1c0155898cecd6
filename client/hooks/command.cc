#include "client/hooks/command.h"

#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/platform/process.h"
#include "client/platform/subprocess.h"
#include "client/platform/system.h"

namespace hangdog::hooks {
namespace {

constexpr absl::Duration kCommandTimeout = absl::Seconds(60);

// The path never becomes part of what the shell parses as code.
std::vector<std::string> ShellCommand(const std::string& command, const std::string& path,
                                      platform::EnvironmentChanges& environment) {
  // At the end of a pipe, as in `| tee log`, the incident's file would be written over.
  const bool has_pipe = absl::StrContains(command, '|');
  if (platform::kWindows) {
    // cmd expands a variable only once, and a path cannot hold a quotation mark.
    environment["HANGDOG_COMMAND_LINE"] =
        has_pipe ? command : absl::StrCat(command, " \"", path, "\"");
    return {platform::GetVariable("ComSpec").value_or("cmd.exe"), "/d", "/v:off", "/c",
            "%HANGDOG_COMMAND_LINE%"};
  }
  std::string script(absl::StripTrailingAsciiWhitespace(command));
  bool names_path = false;
  for (const char* name : {"$1", "${1", "$@", "$HANGDOG_INCIDENT", "${HANGDOG_INCIDENT"}) {
    names_path = names_path || absl::StrContains(script, name);
  }
  if (!names_path && !has_pipe && !script.ends_with(';') && !script.ends_with('&')) {
    script += " \"$1\"";
  }
  return {"/bin/sh", "-c", script, "sh", path};
}

}  // namespace

absl::Status RunCommand(const std::string& command, const v1::Notification& notification) {
  if (notification.path().empty()) {
    return absl::NotFoundError("the incident has no file to give it");
  }
  platform::ProgramOptions options{.environment = {{"HANGDOG_INCIDENT", notification.path()},
                                                   {"HANGDOG_EVENT", notification.event()},
                                                   {"HANGDOG_JOB", notification.job()}},
                                   .timeout = kCommandTimeout,
                                   .output_limit = 4096};
  const std::vector<std::string> argv =
      ShellCommand(command, notification.path(), options.environment);
  const absl::StatusOr<platform::ProgramResult> result = platform::RunProgram(argv, options);
  if (!result.ok() || result->ok()) return result.status();
  if (result->timed_out) {
    return absl::DeadlineExceededError(
        absl::StrCat("it was ended after ", absl::ToInt64Seconds(kCommandTimeout), " s"));
  }
  const std::string error(absl::StripAsciiWhitespace(result->err));
  return absl::UnknownError(absl::StrCat(
      result->exit.signal != 0 ? "it died of " + platform::SignalName(result->exit.signal)
                               : absl::StrCat("it exited with status ", result->exit.code),
      error.empty() ? "" : ": ", error.substr(error.find_last_of('\n') + 1)));
}

void KillCommands() {
  for (const platform::Pid child : platform::ListDescendants(platform::CurrentPid())) {
    if (const auto process = platform::ProcessHandle::Open(child)) process->Kill();
  }
}

}  // namespace hangdog::hooks
