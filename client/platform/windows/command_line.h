// Windows gives a program one line of text, and leaves it to find its arguments in that.
#ifndef HANGDOG_CLIENT_PLATFORM_WINDOWS_COMMAND_LINE_H_
#define HANGDOG_CLIENT_PLATFORM_WINDOWS_COMMAND_LINE_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace hangdog::platform {

// As Microsoft's C runtime does, and so Python. The first word, the program, is always there.
std::vector<std::string> SplitCommandLine(std::string_view line);

// The line that splits into `argv`.
std::string JoinCommandLine(const std::vector<std::string>& argv);

// For cmd itself, which reads what follows /c by rules of its own.
std::string JoinLineForCmd(const std::vector<std::string>& argv);

// cmd has no way to quote a percent sign, but does not look again at what a variable holds.
inline constexpr char kPercentVariable[] = "HANGDOG_PERCENT";

// The line that has cmd run the batch file `argv[0]`, and take nothing in `argv` for a command or
// a variable. kPercentVariable must be set to "%". Fails for an argument with a line break.
absl::StatusOr<std::string> JoinBatchCommandLine(const std::vector<std::string>& argv);

}  // namespace hangdog::platform

#endif  // HANGDOG_CLIENT_PLATFORM_WINDOWS_COMMAND_LINE_H_
