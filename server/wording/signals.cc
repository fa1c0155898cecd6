#include "server/wording/signals.h"

#include <algorithm>
#include <initializer_list>

#include "absl/strings/str_cat.h"

namespace hangdog::wording {
namespace {

bool IsOneOf(std::string_view signal, std::initializer_list<std::string_view> endings) {
  return std::ranges::any_of(endings, [&](std::string_view end) { return signal.ends_with(end); });
}

}  // namespace

std::string SignalAdvice(const std::string& signal) {
  if (signal == "SIGKILL") {
    return "SIGKILL comes from outside: a scheduler, a person, or the kernel when memory runs out. "
           "hangdog saw no sign of the last; dmesg would show it.";
  }
  if (IsOneOf(signal, {"(0xC000007B)", "(0xC0000135)", "(0xC0000139)", "(0xC0000142)",
                       "(0xC06D007E)", "(0xC06D007F)"})) {
    return "Activate the job's environment before the launch, and install Microsoft's Visual C++ "
           "Redistributable. If that does not help, install torch again.";
  }
  if (IsOneOf(signal, {"(0xC00000FD)"})) {
    return "Look under that line for a function that calls itself without end, or for data that is "
           "nested very deeply.";
  }
  if (IsOneOf(signal, {"(0xC000013A)"})) {
    return "Somebody pressed Ctrl-C or Ctrl-Break in its window, or closed that window.";
  }
  if (IsOneOf(signal, {"SIGSEGV", "SIGBUS", "SIGABRT", "SIGILL", "SIGFPE", ")"})) {
    return "Native code crashed under that line. Check what it was given, and that its library was "
           "built for this Python and torch.";
  }
  return absl::StrCat("The process has no handler for ", signal,
                      ". Look for what sends it: a scheduler, a limit, an alarm or a person.");
}

}  // namespace hangdog::wording
