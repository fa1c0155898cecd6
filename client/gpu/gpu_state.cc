#include "client/gpu/gpu_state.h"

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/gpu/helper_commands.h"
#include "client/gpu/message_lines.h"
#include "client/platform/gpu_monitor.h"
#include "client/platform/subprocess.h"
#include "client/platform/timeout.h"
#include "common/text/words.h"

namespace hangdog::doctor {
namespace {

// The child's exit status when it has run out of time.
constexpr int kGaveUp = 124;

std::string ProcessesText(const std::vector<platform::Pid>& pids) {
  if (pids.empty()) return "no process";
  const auto shown = std::min<std::ptrdiff_t>(std::ssize(pids), 8);
  std::string text = absl::StrCat(pids.size() == 1 ? "pid " : "pids ",
                                  absl::StrJoin(pids.begin(), pids.begin() + shown, ", "));
  if (shown < std::ssize(pids)) absl::StrAppend(&text, " and ", pids.size() - shown, " more");
  return text;
}

std::string GpuLine(const platform::GpuMonitor& monitor, int gpu) {
  const platform::GpuInfo info = monitor.Describe(gpu);
  const platform::GpuUsers users = monitor.ReadUsers(gpu);
  const platform::GpuLoad load = monitor.ReadLoad(gpu);
  std::vector<std::string> parts;
  if (!info.name.empty()) parts.push_back(info.name);
  if (!info.uuid.empty()) parts.push_back(info.uuid);
  if (users.lost) parts.emplace_back("lost: it no longer answers the driver");
  if (info.used_bytes) {
    parts.push_back(BytesText(*info.used_bytes) + " of " + BytesText(info.total_bytes) + " used");
  }
  if (load.busy_percent) parts.push_back(absl::StrCat(*load.busy_percent, "% busy"));
  if (load.celsius) parts.push_back(absl::StrCat(*load.celsius, " C"));
  if (users.pids) parts.push_back(ProcessesText(*users.pids));
  if (parts.empty()) parts.emplace_back("NVML cannot open it");
  return ValidUtf8(absl::StrCat("GPU ", gpu, ": ", absl::StrJoin(parts, ", "), "\n"));
}

bool PrintGpuState() {
  v1::Attachment state;
  const auto print = [&] { std::cout << MessageLine(state) << '\n' << std::flush; };
  const absl::StatusOr<platform::GpuMonitor> monitor = platform::GpuMonitor::Open();
  if (absl::IsNotFound(monitor.status())) {
    state.set_missing("there is no NVIDIA driver here, or no NVML library with it");
  } else if (!monitor.ok()) {
    state.set_missing(absl::StrCat("NVML does not start (", monitor.status().message(), ")"));
  } else if (monitor->count() == 0) {
    state.set_missing("NVML finds no GPU");
  }
  print();
  for (int gpu = 0; monitor.ok() && gpu < monitor->count(); ++gpu) {
    state.mutable_text()->append(GpuLine(*monitor, gpu));
    print();
  }
  return std::cout.good();
}

std::string Failure(const absl::StatusOr<platform::ProgramResult>& child, absl::Duration timeout) {
  if (!child.ok()) return ValidUtf8(std::string(child.status().message()));
  if (child->timed_out || child->exit.code == kGaveUp) {
    return "NVML did not answer within " + SecondsText(absl::ToDoubleSeconds(timeout));
  }
  return QueryEndingText(child->exit);
}

}  // namespace

v1::Attachment DescribeGpuState(absl::Duration timeout, const std::filesystem::path& hangdog) {
  const absl::StatusOr<platform::ProgramResult> child = platform::RunProgram(
      {hangdog.string(), kGpuStateCommand, SecondsArgument(timeout)}, {.timeout = timeout});
  v1::Attachment state =
      LastMessage<v1::Attachment>(child.ok() ? child->out : "").value_or(v1::Attachment());
  state.set_title("GPU state from NVML");
  if (state.text().empty()) {
    if (state.missing().empty()) state.set_missing(Failure(child, timeout));
  } else if (!child->ok()) {
    absl::StrAppend(state.mutable_text(), "(cut short: ", Failure(child, timeout), ")\n");
  }
  return state;
}

void PrintGpuStateAndExit(absl::Duration limit) {
  const std::optional<bool> printed = platform::CallWithTimeout(PrintGpuState, limit);
  if (!printed) std::_Exit(kGaveUp);
  std::_Exit(*printed ? EXIT_SUCCESS : EXIT_FAILURE);
}

}  // namespace hangdog::doctor
