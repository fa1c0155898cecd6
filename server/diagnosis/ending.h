// Whether a training may be ended now, and which of its processes. No other code decides that.
#ifndef HANGDOG_SERVER_DIAGNOSIS_ENDING_H_
#define HANGDOG_SERVER_DIAGNOSIS_ENDING_H_

#include <cstdint>
#include <string>
#include <vector>

#include "server/diagnosis/diagnose.h"
#include "server/membership/training.h"

namespace hangdog::diagnosis {

// What the user or a scheduler has sent to the training, and it has not got over.
enum class UserSignals : uint8_t { kNone, kOne, kRepeated };

// A training's incident, as it stands at this look.
struct Standing {
  // What this look finds, if that has been reported; else null.
  const Finding* finding = nullptr;
  double reported_seconds_ago = 0;
  // It has been proven dead at some look.
  bool proven = false;
  // Its ranks have been chosen before, though a host may have missed the order.
  bool ranks_chosen = false;
  UserSignals signals = UserSignals::kNone;
};

struct Ending {
  // Each with its workers.
  std::vector<const membership::Member*> ranks;
  // These ranks have crashed and cannot exit. The others have yet to see them go.
  bool crashed_only = false;
  // Workers whose owners are dead. A dead owner stands for all of its own.
  std::vector<membership::ProcessKey> orphans;
  std::vector<const membership::Member*> launchers;
  // Why nothing may be ended, worded to follow "because": "rank 0 is saving". May be empty.
  std::string obstacle;
};

Ending ChooseEnding(const membership::Training& training, const Options& options,
                    const Standing& standing);

// Makes the finding fatal and overdue if the training has stalled for --abort-after. `seconds` is
// the length of the stall.
void EnforceAbortAfter(const membership::Training& training, const Options& options, double seconds,
                       Finding& finding);

}  // namespace hangdog::diagnosis

#endif  // HANGDOG_SERVER_DIAGNOSIS_ENDING_H_
