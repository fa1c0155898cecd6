// How much of the CPU a rank uses, to show to people. ActivityMeter decides whether that is work.
#ifndef HANGDOG_CLIENT_AGENT_CPU_METER_H_
#define HANGDOG_CLIENT_AGENT_CPU_METER_H_

#include <optional>

#include "absl/container/flat_hash_set.h"
#include "absl/time/time.h"
#include "client/platform/process.h"

namespace hangdog::agent {

class CpuMeter {
 public:
  // Measures only every few seconds. `ranks` are left out of the process's children.
  void Look(const platform::ProcessInfo& process, const absl::flat_hash_set<platform::Pid>& ranks,
            absl::Time now);

  // 1 is a whole core.
  double cores() const { return cores_; }

 private:
  std::optional<absl::Time> measured_;
  absl::Duration total_;
  double cores_ = 0;
};

}  // namespace hangdog::agent

#endif  // HANGDOG_CLIENT_AGENT_CPU_METER_H_
