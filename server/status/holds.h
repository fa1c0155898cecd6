// What holds each rank up, as a picture shows it. The ranks in one collective share one Hold.
#ifndef HANGDOG_SERVER_STATUS_HOLDS_H_
#define HANGDOG_SERVER_STATUS_HOLDS_H_

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "server/membership/training.h"

namespace hangdog::status {

struct Hold {
  // The ranks that have yet to come.
  std::vector<int> awaited;
  // Fewer than all of them may do.
  bool needs_only_some = false;
};

// A wait that has lasted too long to be just the time that a call takes.
struct SettledWait {
  const v1::Wait* wait = nullptr;
  // An index into Holds::all.
  size_t hold = 0;
};

struct Holds {
  std::vector<Hold> all;
  // Each member's longest, if it runs and has any.
  std::map<const membership::Member*, SettledWait> waits;
};

Holds FindHolds(const membership::Training& training);

// The same on all members of a group, and cheap however many there are.
std::string GroupKey(const v1::Group& group);

}  // namespace hangdog::status

#endif  // HANGDOG_SERVER_STATUS_HOLDS_H_
