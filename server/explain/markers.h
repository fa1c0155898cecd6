// Everything that is looked for in a log: the known errors, and the marks that give it structure.
#ifndef HANGDOG_SERVER_EXPLAIN_MARKERS_H_
#define HANGDOG_SERVER_EXPLAIN_MARKERS_H_

#include <cstdint>
#include <optional>

#include "server/diagnosis/signatures/signatures.h"
#include "server/explain/log_window.h"

namespace hangdog::explain {

enum class Mark : uint8_t {
  kSignature,
  kTraceback,
  // The end of an exception's name.
  kExceptionName,
  // The next exception is one that Python printed and went on.
  kIgnoredException,
  // The next exception came while the last one was being handled.
  kChained,
  // From torch.multiprocessing.spawn: the exception that follows is this rank's.
  kSpawnException,
  // Also from spawn: this rank's exit code or signal.
  kSpawnExit,
  // From torchrun's summary.
  kRootCause,
  kSummaryRank,
  kSummaryExit,
  // From torchrun's log, before the summary.
  kLocalExit,
  kLargeAllocation,
  kKilled,
  kExit137,
  kControlC,
  // A person or a scheduler stopped the job.
  kInterrupted,
  // hangdog itself did, and has said why.
  kStoppedByHangdog,
};

struct Marker {
  Mark mark;
  Position begin = 0;
  Position end = 0;
  // For kSignature.
  const signatures::Signature* signature = nullptr;
  bool weak = false;
};

// The first marker that begins in [from, until).
std::optional<Marker> FindMarker(const LogWindow& log, Position from, Position until);

}  // namespace hangdog::explain

#endif  // HANGDOG_SERVER_EXPLAIN_MARKERS_H_
