#include "client/supervisor/messages.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "client/platform/subprocess.h"
#include "client/platform/system.h"
#include "common/base/print.h"

namespace hangdog::supervisor {
namespace {

// Empty if there is nothing to say that is peculiar to Windows.
std::string FixOnWindows(const std::string& name, const absl::Status& error) {
  constexpr const char* kBuiltIntoCmd[] = {"call", "cd",   "copy",  "del",
                                           "dir",  "echo", "start", "type"};
  if (absl::IsInvalidArgument(error)) return "pass that text in a file";
  if (name.ends_with(".ps1")) return "write: hangdog run -- powershell -File " + name;
  if (name.ends_with(".sh")) return "put bash in front: hangdog run -- bash " + name;
  if (!absl::IsNotFound(error)) return "name a .exe, .bat or .cmd file that you may run";
  if (std::ranges::count(kBuiltIntoCmd, name) > 0) {
    return "it is part of cmd: hangdog run -- cmd /c " + name + " ...";
  }
  if (name.find('=') != std::string::npos) return "set variables before you start hangdog";
  if (name.starts_with("python")) {
    if (platform::FindProgram("python")) return "try python";
    if (platform::FindProgram("py")) return "try py";
  }
  // A path with spaces needs its quotes.
  return name.find('\\') != std::string::npos ? "check the spelling of the path" : "";
}

std::string Fix(const std::string& name, const absl::Status& error) {
  std::error_code ignored;
  const bool missing = absl::IsNotFound(error);
  if (std::filesystem::is_directory(name, ignored)) return "it is a folder; name a program";
  if (name.ends_with(".py")) return "put python in front: hangdog run -- python " + name;
  if (platform::kWindows) {
    if (std::string fix = FixOnWindows(name, error); !fix.empty()) return fix;
  }
  if (std::filesystem::exists(name, ignored)) {
    if (missing && name.find('/') == std::string::npos) return "for the file here, write ./" + name;
    if (missing) return "check the interpreter that its first line names";
    if (absl::IsPermissionDenied(error)) return "make it executable: chmod +x " + name;
  }
  if (!missing) return "check that it is a program that you may run";
  if (name.find(' ') != std::string::npos) return "write the command without quotes around it";
  if (name.find('=') != std::string::npos) {
    return "set variables in front of hangdog: " + name + " hangdog run -- ...";
  }
  if (name == "python" && platform::FindProgram("python3")) return "try python3";
  return "check the spelling, or give its full path";
}

}  // namespace

StartFailure ExplainStartFailure(const std::vector<std::string>& command,
                                 const absl::Status& error) {
  return {.exit_status = absl::IsNotFound(error) ? 127 : 126,
          .message = Printable(absl::StrCat(error.message(), "; ", Fix(command[0], error)))};
}

}  // namespace hangdog::supervisor
