#include "cli/hook_flags.h"

#include "absl/strings/str_cat.h"
#include "cli/flags.h"
#include "server/http/post.h"

namespace hangdog::cli {

void AddHookFlags(CLI::App& command, HookFlags& flags) {
  // The usual error would show the value.
  AddValue(command, "--webhook", "URL", "Post each incident there, as JSON", "a URL",
           [&flags](const std::string& value) {
             const absl::Status status = http::CheckUrl(value);
             if (!status.ok()) {
               throw CLI::ConversionError(absl::StrCat(
                   "--webhook, or HANGDOG_WEBHOOK, cannot be used: ", status.message()));
             }
             flags.webhook = value;
             return true;
           });
  AddValue(command, "--on-incident", "COMMAND", "Run this with the path of each incident's file",
           "a command", [&flags](const std::string& value) {
             flags.command = value;
             return value.find_first_not_of(' ') != std::string::npos && !value.starts_with("--");
           });
}

}  // namespace hangdog::cli
