// Whether two ranks mean to meet at one store.
#ifndef HANGDOG_SERVER_MEMBERSHIP_STORES_H_
#define HANGDOG_SERVER_MEMBERSHIP_STORES_H_

#include <cstdint>

#include "server/membership/training.h"

namespace hangdog::membership {

// kPerhaps is enough to put ranks that fit together in one training, but not to call two of them
// duplicates.
enum class SameStore : uint8_t { kNo, kPerhaps, kYes };

SameStore CompareStores(const Member& a, const Member& b);

// Its launch has all the ranks that it wants to meet.
bool IsWholeOnItsHost(const Member& member);

}  // namespace hangdog::membership

#endif  // HANGDOG_SERVER_MEMBERSHIP_STORES_H_
