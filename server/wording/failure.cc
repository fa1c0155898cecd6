#include "server/wording/failure.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace hangdog::wording {
namespace {

bool IsOneOf(std::string_view signal, std::initializer_list<std::string_view> endings) {
  return std::ranges::any_of(endings, [&](std::string_view end) { return signal.ends_with(end); });
}

// A log shows neither the line of a death nor whether memory had run out.
std::string SignalAdvice(const std::string& signal, bool from_log) {
  if (signal == "SIGKILL") {
    return absl::StrCat(
        "SIGKILL comes from outside: a scheduler, a person, or the kernel when memory runs out. ",
        from_log ? "If dmesg says \"Out of memory\", lower num_workers or the batch size."
                 : "hangdog saw no sign of the last; dmesg would show it.");
  }
  if (signal == "SIGBUS" && from_log) {
    return "A full /dev/shm is the usual cause: in Docker, use --ipc=host or --shm-size=8g.";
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
    return absl::StrCat("Native code crashed", from_log ? "" : " under that line",
                        ". Check what it was given, and that its library was built for this "
                        "Python and torch.");
  }
  return absl::StrCat("The process has no handler for ", signal,
                      ". Look for what sends it: a scheduler, a limit, an alarm or a person.");
}

}  // namespace

std::string ExitText(const std::string& signal, int64_t code) {
  if (!signal.empty()) return "died of " + signal;
  // Windows' status codes are known by their hexadecimal form.
  constexpr int64_t kFirstStatus = 0xC0000000;
  return code >= kFirstStatus ? absl::StrFormat("exited with code 0x%X", code)
                              : absl::StrCat("exited with code ", code);
}

void DescribeFailure(const FailureFacts& facts, v1::Incident& incident) {
  std::string what;
  if (facts.signature != nullptr) {
    what = KnownErrorSummary(facts.signature->cause);
    AddKnownErrorAdvice(facts.signature->cause, incident);
  } else if (!facts.exception.empty()) {
    what = "raised " + facts.exception;
    if (facts.in_worker) AddKnownErrorAdvice(signatures::Cause::kWorkerException, incident);
    incident.add_advice("Fix this error. Any errors of other ranks follow from it.");
  } else {
    what = ExitText(facts.signal, facts.exit_code);
    incident.add_advice(facts.signal.empty()
                            ? "This log does not show why: read that rank's own output."
                            : SignalAdvice(facts.signal, facts.from_log));
    if (facts.from_log) {
      incident.add_advice(
          "Start the job with hangdog run -- COMMAND to learn the line where it happens.");
    }
  }
  incident.set_summary(absl::StrCat(facts.who, " ", what));
}

}  // namespace hangdog::wording
