// Which calls hold a GPU's stream up. A rank on NCCL waits in no call: it queues one, runs ahead,
// and spins somewhere else, so its wait shows only in how far the streams have got.
#ifndef HANGDOG_SERVER_DIAGNOSIS_ANALYSIS_STREAMS_H_
#define HANGDOG_SERVER_DIAGNOSIS_ANALYSIS_STREAMS_H_

#include <vector>

#include "server/diagnosis/analysis/waits.h"

namespace hangdog::diagnosis {

class StreamReader {
 public:
  StreamReader(const membership::Training& training, const WaitGraph& waits)
      : training_(training), waits_(waits) {}

  // They are all marked as guessed.
  std::vector<Waiter> WaitersOf(const membership::Member& member);

 private:
  bool IsHeldUp(const Waiter& waiter);
  bool IsHeldUpOnAll(const Waiter& waiter);

  const membership::Training& training_;
  const WaitGraph& waits_;
  Memo<Hold, bool> unfinished_on_all_;
};

// Whether `peer` has queued the call that `waiter` is in, though its GPU may not have reached it.
bool HasQueued(const membership::Member& peer, const Waiter& waiter);

}  // namespace hangdog::diagnosis

#endif  // HANGDOG_SERVER_DIAGNOSIS_ANALYSIS_STREAMS_H_
