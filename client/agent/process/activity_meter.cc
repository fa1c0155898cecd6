#include "client/agent/process/activity_meter.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"

namespace hangdog::agent {
namespace {

// gloo's event loop wakes every 10 ms, which costs up to this share of a core for each group.
constexpr double kIdleShareOfGroup = 0.007;

}  // namespace

void ActivityMeter::Add(const Effort& effort, absl::Time now) {
  const double seconds =
      std::max(1e-3, absl::ToDoubleSeconds(now - std::exchange(last_look_, now)));
  const double cpu = absl::ToDoubleSeconds(effort.cpu);
  const bool computes = cpu_.Pour(cpu - (kIdleShareOfGroup * effort.groups * seconds), seconds);
  const bool main_runs =
      main_thread_cpu_.Pour(absl::ToDoubleSeconds(effort.main_thread_cpu), seconds);
  const bool children_run = children_cpu_.Pour(absl::ToDoubleSeconds(effort.children_cpu), seconds);
  const bool does_io = io_.Pour(static_cast<double>(effort.io_bytes), seconds);
  const bool has_traffic = network_.Pour(static_cast<double>(effort.network_bytes), seconds);
  if (has_traffic || effort.made_calls) last_traffic_ = now;

  if (effort.made_calls) {
    sign_ = "making collective calls";
  } else if (effort.storage == StorageUse::kWriting) {
    sign_ = "writing or syncing a file";
  } else if (does_io || effort.saves) {
    sign_ = "reading or writing files";
  } else if (has_traffic) {
    sign_ = "moving data over the network";
  } else if (computes || main_runs) {
    sign_ = absl::StrFormat("using %.0f%% of a core", std::max(1.0, 100 * cpu / seconds));
  } else if (children_run) {
    sign_ = "running busy child processes";
  } else if (effort.storage == StorageUse::kWaiting) {
    sign_ = "waiting for a disk or a device";
  } else if (effort.new_stack) {
    sign_ = "moving through its code";
  } else {
    return;
  }
  last_work_ = now;
}

}  // namespace hangdog::agent
