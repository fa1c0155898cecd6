// What the ranks of a simulated job do.
#ifndef HANGDOG_TESTS_SCENARIOS_PROGRAM_H_
#define HANGDOG_TESTS_SCENARIOS_PROGRAM_H_

#include <cstdint>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

#include "hangdog/v1/job.pb.h"

namespace hangdog::sim {

enum class Action : uint8_t {
  kInit,
  kDestroy,
  kNewGroup,
  kCall,
  // For the thread's oldest async call.
  kWait,
  kWork,
  // Work that writes a file in bulk.
  kSave,
  kSleep,
  kDebug,
  kFreeze,
  kKernel,
  kExpect,
  kExit,
  kRaise,
  kSignal,
  // Keeps the process from exiting once its code has ended.
  kLinger,
  // Until a stream has done its work, as in item(); with stream 0, until the whole GPU has.
  kSynchronize,
  // Uses abort or shrink.
  kMayRecover,
};

struct Step {
  Action action = Action::kCall;
  int line = 0;
  // For kCall: the operation and its arguments.
  v1::Call call;
  bool async = false;
  // The call fails if a rank that it needs has exited, and the code goes on.
  bool caught = false;
  // For kCall and kNewGroup; empty for the world.
  std::vector<int> group;
  // How long it takes; for a step that waits, the user's timeout.
  std::optional<double> seconds;
  // For kInit.
  v1::Membership membership;
  bool native = false;
  // An exception as "Type: message", or a signal's name.
  std::string text;

  // It is NCCL's, and not gloo's. The rest is for such steps.
  bool on_gpu = false;
  uint32_t stream = 1;
  // The call is launched with the one before, or goes into a graph.
  bool batched = false;
  bool captured = false;
  // The call blocks the host until all have made it.
  bool connects = false;
  // hangdog does not see the synchronise; for kInit, any completion.
  bool unseen = false;
};

// The steps of each thread of each process. On each host, all are children of one torch launch.
using Program = std::vector<std::vector<std::vector<Step>>>;

inline bool IsMessage(const v1::Call& call) {
  return call.operation() == v1::OPERATION_SEND || call.operation() == v1::OPERATION_RECV;
}

inline std::vector<int> MembersOf(const std::vector<int>& group, int world_size) {
  if (!group.empty()) return group;
  std::vector<int> world(world_size);
  std::iota(world.begin(), world.end(), 0);
  return world;
}

}  // namespace hangdog::sim

#endif  // HANGDOG_TESTS_SCENARIOS_PROGRAM_H_
