// What a rule finds: facts, with no words. server/wording puts them into words.
#ifndef HANGDOG_SERVER_DIAGNOSIS_RULES_FINDING_H_
#define HANGDOG_SERVER_DIAGNOSIS_RULES_FINDING_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/text/gpu_advice.h"
#include "server/diagnosis/analysis/deadlock.h"

namespace hangdog::diagnosis {

// One for each piece of advice. Each has a row in server/wording/causes.cc, in this order.
enum class Cause : uint8_t {
  kLaunchRefused,
  kGpuFault,
  // The rendezvous.
  kDuplicateRank,
  kExitedBeforeJoining,
  kWorldSizeDiffers,
  kAddressDiffers,
  kRankOutOfRange,
  kStaleStore,
  kStaleTorchrunStore,
  kCannotConnect,
  kCannotConnectOnDevice,
  kCannotConnectAtCoordinator,
  kUnwatchedRankAbsent,
  kTooFewRanksStarted,
  kRankAbsent,
  // Calls that differ.
  kGroupDiffers,
  kSplitsDiffer,
  kCallInExceptionHandler,
  kCallInSignalHandler,
  kCallInExitHandler,
  kCallInThread,
  kUnreducedGradients,
  kModelDiffers,
  kPathsDiffer,
  kRootDiffers,
  kDtypeDiffers,
  kSizeDiffers,
  kReduceOpDiffers,
  kSkippedCall,
  kLoneForwardPass,
  kExtraBatch,
  kLoneCall,
  kOrderDiffers,
  kHashDiffers,
  // Processes that have ended.
  kCrash,
  kOversizedMessage,
  kInvalidDevice,
  kSharedDevice,
  kExitedEarly,
  kExitedWithError,
  kTimeout,
  kTimeoutOnLateRank,
  kConnectionLost,
  kConnectionLostToUnwatched,
  kCallFailed,
  // Cycles of waits.
  kSkippedNewGroup,
  kMessageCycle,
  kGroupCycle,
  kMessageCycleOnGpu,
  kGroupCycleOnGpu,
  // Ranks that others wait for.
  kLostBatch,
  kLostBatchForMemory,
  kStoppedBySignal,
  kStoppedByDebugger,
  kFrozen,
  kGpuBehind,
  kFinishedEarly,
  kInDebugger,
  kIdle,
  kBusy,
  kHangInDestroy,
  kHangAtExit,
  // Calls that all have entered, as far as can be seen.
  kStallWithoutHistory,
  kStallInInferredCall,
  kStallAfterError,
  kStallOnGpu,
  kStallBeforeGpu,
  kStallOnNetwork,
  kStallWithUnseenCalls,
  kStallWithUnwatchedRanks,
  // No steps, and no waits.
  kNoStepsInStore,
  kNoStepsWhileIdle,
  kNoStepsWhileWorking,
  // Hosts.
  kHostSilent,
  kHostLost,

  kCount,
};

// A process whose stack should show the cause.
struct Suspect {
  const Member* member = nullptr;
  bool idle = false;
  // The threads that others wait for, if known.
  std::vector<int32_t> threads;
  // Python's frames will explain little.
  bool native = false;
};

struct Finding {
  Cause cause{};
  // One of the names in vocabulary.h.
  std::string_view kind;
  bool fatal = false;
  // In order, with no repeats.
  std::vector<int> culprits;

  // ---- Details, for the sentences of the causes that need them ----

  // Those that it is about, the most relevant first.
  Members members;
  // Other ranks that it names, such as those that are missing.
  std::vector<int> others;
  // Those that it holds up.
  Waiters waiters;
  // The wait whose call it names.
  const v1::Wait* wait = nullptr;
  // The first failure that it led to.
  const Failure* failure = nullptr;
  // Where that began, which may be in a DataLoader worker.
  Failure origin;
  // Members that disagree, the fewest first, and the number of the new_group that it is about.
  std::vector<Members> sides;
  int request_number = 0;
  const Divergence* divergence = nullptr;
  Deadlock deadlock;
  GpuDemand gpu_demand;
  std::vector<DeviceRequest> gpu_requests;
  std::vector<Suspect> suspects;
  // The signs point to this cause, but do not prove it.
  bool likely = false;
  // It rests on a call on a GPU.
  bool on_device = false;
  // The --abort-after that has turned it from a warning into a fatal finding.
  std::optional<double> fatal_after;
  // Keeps alive what the details point to. Diagnose sets it.
  std::shared_ptr<const Snapshot> snapshot;

  // ---- What the coordinator acts on ----

  // The waits that it rests on.
  std::vector<WaitKey> waits;
  // Names a fault that is no wait, such as a death, in whichever training it shows.
  std::string fault;
  // Since the job hung; 0 for a death.
  double seconds = 0;
  // The part of that which does not count for --abort-after.
  double excused_seconds = 0;
  // The training cannot go on, so what remains of it may be ended.
  bool proven_dead = false;
  // The user's --abort-after has run out, so it is ended even if it works.
  bool overdue = false;
  // It cannot be undone, so it is never marked as recovered.
  bool permanent = false;
  // A better explanation may still arrive.
  bool provisional = false;
};

}  // namespace hangdog::diagnosis

#endif  // HANGDOG_SERVER_DIAGNOSIS_RULES_FINDING_H_
