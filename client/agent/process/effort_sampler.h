// Measures what one process and its children do between two looks.
#ifndef HANGDOG_CLIENT_AGENT_PROCESS_EFFORT_SAMPLER_H_
#define HANGDOG_CLIENT_AGENT_PROCESS_EFFORT_SAMPLER_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "client/agent/process/activity_meter.h"
#include "client/platform/network.h"
#include "client/platform/process.h"

namespace hangdog::agent {

class EffortSampler {
 public:
  struct Threads {
    // Waiting threads, which may spin, and hangdog's own.
    std::vector<platform::ThreadId> not_work;
    // Threads in an inferred wait, which may still be computing.
    std::vector<platform::ThreadId> to_check;
  };
  struct Sample {
    Effort effort;
    // Those of `to_check` that did compute.
    std::vector<platform::ThreadId> computing;
  };

  // `family` is the process and then its children.
  Sample Take(const std::vector<platform::ProcessInfo>& family, const Threads& threads);

  // For a look at which the process is plainly working: the next sample starts afresh.
  void Skip();

  // The process and the children that the last sample found.
  std::vector<platform::Pid> Family(platform::Pid pid) const;

  // How many bytes have crossed these connections, the family's, since the last call.
  uint64_t CountTraffic(const std::vector<platform::Connection>& connections);

 private:
  using UsageById = absl::flat_hash_map<int32_t, platform::Usage>;

  void AddChildren(std::span<const platform::ProcessInfo> children, Effort& effort);

  std::optional<platform::Usage> process_;
  UsageById threads_;
  UsageById children_;
  std::optional<absl::flat_hash_map<uint64_t, uint64_t>> connections_;
};

}  // namespace hangdog::agent

#endif  // HANGDOG_CLIENT_AGENT_PROCESS_EFFORT_SAMPLER_H_
