// Whether two ranks mean to meet at one store.
#ifndef HANGDOG_SERVER_JOB_STORES_H_
#define HANGDOG_SERVER_JOB_STORES_H_

#include <cstdint>

#include "server/job/training.h"

namespace hangdog::job {

// kPerhaps is enough to put ranks that fit together in one training, but not to call two of them
// duplicates.
enum class SameStore : uint8_t { kNo, kPerhaps, kYes };

SameStore CompareStores(const Member& a, const Member& b);

// Its launch has all the ranks that it wants to meet.
bool IsWholeOnItsHost(const Member& member);

}  // namespace hangdog::job

#endif  // HANGDOG_SERVER_JOB_STORES_H_
