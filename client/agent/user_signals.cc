#include "client/agent/user_signals.h"

namespace hangdog::agent {
namespace {

// `timeout`, and a terminal that closes, send one signal twice.
constexpr absl::Duration kSameSignal = absl::Milliseconds(300);
// For a report to reach the coordinator, and its answer to come back.
constexpr absl::Duration kExchange = absl::Seconds(2);
// A job that trains on for this long has got over the signal.
constexpr absl::Duration kLasts = absl::Seconds(30);

}  // namespace

void UserSignals::Note(absl::Time now, absl::Time went_on_until) {
  if (now - last_ < kSameSignal) return;
  repeated_ = last_ != absl::InfinitePast() && IsRecent(went_on_until);
  last_ = now;
}

bool UserSignals::IsRecent(absl::Time now) const { return now - last_ < kLasts; }

bool UserSignals::Concerns(absl::Time rank_started, absl::Time now) const {
  return now - last_ < kExchange || (IsRecent(now) && rank_started <= last_);
}

bool UserSignals::WasJustRepeated(absl::Time now) const {
  return repeated_ && now - last_ < kExchange;
}

bool UserSignals::ForbidsEnding(absl::Time now) const {
  return !repeated_ && now - last_ < kExchange;
}

bool UserSignals::AsksToReturn(absl::Time now) const {
  return repeated_ && now - last_ >= kExchange && IsRecent(now);
}

}  // namespace hangdog::agent
