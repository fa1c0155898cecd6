#include "client/agent/process/cpu_meter.h"

#include <algorithm>

namespace hangdog::agent {
namespace {

constexpr absl::Duration kPeriod = absl::Seconds(2);

}  // namespace

bool CpuMeter::IsDue(absl::Time now) const { return !measured_ || now - *measured_ >= kPeriod; }

void CpuMeter::Look(const std::vector<platform::ProcessInfo>& family, absl::Time now) {
  if (!IsDue(now)) return;
  // A child's time passes to its parent when it is reaped, so only the sum of all rises evenly.
  absl::Duration total;
  for (const platform::ProcessInfo& process : family) total += process.usage.cpu;
  if (measured_) cores_ = std::max(0.0, absl::FDivDuration(total - total_, now - *measured_));
  total_ = total;
  measured_ = now;
}

}  // namespace hangdog::agent
