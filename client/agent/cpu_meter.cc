#include "client/agent/cpu_meter.h"

#include <algorithm>
#include <iterator>
#include <vector>

namespace hangdog::agent {
namespace {

constexpr absl::Duration kPeriod = absl::Seconds(2);

// A child's time passes to its parent when it is reaped, so only the sum of all rises evenly.
absl::Duration ChildrenCpu(platform::Pid pid, absl::flat_hash_set<platform::Pid> to_skip) {
  absl::Duration total;
  for (std::vector<platform::Pid> open = platform::ListChildren(pid); !open.empty();) {
    const platform::Pid child = open.back();
    open.pop_back();
    if (!to_skip.insert(child).second) continue;
    const auto handle = platform::ProcessHandle::Open(child);
    const auto info = handle ? handle->Read() : std::nullopt;
    if (!info) continue;
    total += info->usage.cpu;
    std::ranges::copy(platform::ListChildren(child), std::back_inserter(open));
  }
  return total;
}

}  // namespace

void CpuMeter::Look(const platform::ProcessInfo& process,
                    const absl::flat_hash_set<platform::Pid>& ranks, absl::Time now) {
  if (measured_ && now - *measured_ < kPeriod) return;
  const absl::Duration total = process.usage.cpu + ChildrenCpu(process.pid, ranks);
  if (measured_) cores_ = std::max(0.0, absl::FDivDuration(total - total_, now - *measured_));
  total_ = total;
  measured_ = now;
}

}  // namespace hangdog::agent
