// How much of the CPU a rank uses, to show to people. ActivityMeter decides whether that is work.
#ifndef HANGDOG_CLIENT_AGENT_PROCESS_CPU_METER_H_
#define HANGDOG_CLIENT_AGENT_PROCESS_CPU_METER_H_

#include <optional>
#include <vector>

#include "absl/time/time.h"
#include "client/platform/process.h"

namespace hangdog::agent {

class CpuMeter {
 public:
  // It measures only every few seconds.
  bool IsDue(absl::Time now) const;
  void Look(const std::vector<platform::ProcessInfo>& family, absl::Time now);

  // 1 is a whole core.
  double cores() const { return cores_; }

 private:
  std::optional<absl::Time> measured_;
  absl::Duration total_;
  double cores_ = 0;
};

}  // namespace hangdog::agent

#endif  // HANGDOG_CLIENT_AGENT_PROCESS_CPU_METER_H_
