// Follows a signal from the user or a scheduler, until the training has got over it.
#ifndef HANGDOG_SERVER_COORDINATOR_SIGNAL_TRACKER_H_
#define HANGDOG_SERVER_COORDINATOR_SIGNAL_TRACKER_H_

#include <set>
#include <string>

#include "server/diagnosis/ending.h"

namespace hangdog::coordinator {

// A host tells of a signal only for a while, and a rank may take much longer to save.
class SignalTracker {
 public:
  // To be called for each snapshot. `made_calls` is whether the training has since the last.
  diagnosis::UserSignals Update(const membership::Training& training, bool made_calls);

 private:
  std::set<std::string> signalled_agents_;
};

// Deaths are expected after a signal, unless they leave a rank blocked.
bool MattersAfterSignal(const membership::Training& training, const diagnosis::Finding& finding);

}  // namespace hangdog::coordinator

#endif  // HANGDOG_SERVER_COORDINATOR_SIGNAL_TRACKER_H_
