#include "server/coordinator/rounds.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "server/membership/hosts.h"

namespace hangdog::coordinator {
namespace {

// Silence is news too.
constexpr absl::Duration kLookWithoutReport = absl::Milliseconds(500);
// What a healthy job may ask of the coordinator: 2,500 reports a second.
constexpr absl::Duration kRoundPerHost = absl::Microseconds(400);
// An agent takes a coordinator that is silent for 5 s to be down.
constexpr absl::Duration kLongestRound = absl::Seconds(3);
// Longer than an agent takes to report again while a verdict is on its way. After such a lull no
// report is queued here, so a host that is missing is late by its own doing.
constexpr absl::Duration kLull = absl::Milliseconds(500);
// Once a round is overlong, hosts that trickle in must not keep all the others waiting.
constexpr absl::Duration kLullWhenOverlong = absl::Milliseconds(50);

}  // namespace

void Rounds::NoteReport(const std::string& agent, bool last) {
  has_news_ = true;
  if (due_back_.erase(agent) > 0) quiet_since_.reset();
  if (!last) reported_.insert(agent);
}

void Rounds::NoteLook(absl::Time now) {
  looked_ = now;
  has_news_ = false;
  absl::erase_if(due_back_, [&](const auto& answered) {
    return now - answered.second >= absl::Seconds(membership::kLostAfterSeconds);
  });
  for (const std::string& agent : std::exchange(reported_, {})) due_back_[agent] = now;
  quiet_since_.reset();
}

bool Rounds::IsLookDue(absl::Time now, size_t hosts, bool urgent) {
  if (!IsLargeJob(hosts)) return hosts > 0 && now - looked_ >= kLookWithoutReport;
  if (!quiet_since_) quiet_since_ = now;
  const absl::Duration lull = now - looked_ < kLongestRound ? kLull : kLullWhenOverlong;
  if (!due_back_.empty() && now - *quiet_since_ < lull) return false;
  const absl::Duration round = std::min(static_cast<int64_t>(hosts) * kRoundPerHost, kLongestRound);
  if (!has_news_) return now - looked_ >= std::max(round, kLookWithoutReport);
  return urgent || now - looked_ >= round;
}

}  // namespace hangdog::coordinator
