#include "server/coordinator/rounds.h"

#include <algorithm>
#include <utility>

#include "common/base/timings.h"

namespace hangdog::coordinator {
namespace {

// What a healthy job may ask of the coordinator: 2,500 reports a second.
constexpr absl::Duration kRoundPerHost = absl::Microseconds(400);
// Once a round is overlong, hosts that trickle in must not keep all the others waiting.
constexpr absl::Duration kPauseWhenOverlong = absl::Milliseconds(50);

}  // namespace

void Rounds::NoteReport(const std::string& agent, bool last) {
  has_reports_ = true;
  if (due_back_.erase(agent) > 0) quiet_since_.reset();
  if (!last) reported_.insert(agent);
}

void Rounds::NoteDiagnosis(absl::Time now) {
  diagnosed_ = now;
  has_reports_ = false;
  absl::erase_if(due_back_, [&](const auto& answered) {
    return now - answered.second >= kTimings.host_timeout;
  });
  for (const std::string& agent : std::exchange(reported_, {})) due_back_[agent] = now;
  quiet_since_.reset();
}

bool Rounds::IsDiagnosisDue(absl::Time now, size_t hosts, bool urgent) {
  if (!IsLargeJob(hosts)) return hosts > 0 && now - diagnosed_ >= kTimings.diagnosis_period;
  if (!quiet_since_) quiet_since_ = now;
  const absl::Duration pause =
      now - diagnosed_ < kTimings.max_round ? kTimings.round_pause : kPauseWhenOverlong;
  if (!due_back_.empty() && now - *quiet_since_ < pause) return false;
  const absl::Duration round =
      std::min<absl::Duration>(static_cast<int64_t>(hosts) * kRoundPerHost, kTimings.max_round);
  if (!has_reports_)
    return now - diagnosed_ >= std::max<absl::Duration>(round, kTimings.diagnosis_period);
  return urgent || now - diagnosed_ >= round;
}

}  // namespace hangdog::coordinator
