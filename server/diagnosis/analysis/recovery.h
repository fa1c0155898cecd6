// Ranks that have caught a failure, and may go on without the rank that caused it.
#ifndef HANGDOG_SERVER_DIAGNOSIS_ANALYSIS_RECOVERY_H_
#define HANGDOG_SERVER_DIAGNOSIS_ANALYSIS_RECOVERY_H_

#include <cstdint>

#include "server/membership/training.h"

namespace hangdog::diagnosis {

// Whether its code goes on, though a call of its has failed or it has left this training.
bool IsRecovering(const membership::Member& member);

// Whether a member has gone on to a later training, and met all its peers there.
bool HasRegrouped(const membership::Training& training);

// The collectives issued so far in the groups that have lost no member. It rises while the
// survivors of a failure, or those and a replacement, train on.
int64_t CountCallsInWholeGroups(const membership::Training& training);

}  // namespace hangdog::diagnosis

#endif  // HANGDOG_SERVER_DIAGNOSIS_ANALYSIS_RECOVERY_H_
