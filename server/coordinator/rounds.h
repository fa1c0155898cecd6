// When to diagnose a large job. A diagnosis reads the whole job, so there is one for each round of
// reports. The hosts get their responses only then, and none reports before it has its response, so
// they can never get ahead of the coordinator.
#ifndef HANGDOG_SERVER_COORDINATOR_ROUNDS_H_
#define HANGDOG_SERVER_COORDINATOR_ROUNDS_H_

#include <cstddef>
#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/time/time.h"

namespace hangdog::coordinator {

// Up to this size, a job is diagnosed after each report, and every host is told everything.
inline constexpr size_t kMaxHostsOfSmallJob = 16;

constexpr bool IsLargeJob(size_t hosts) { return hosts > kMaxHostsOfSmallJob; }

class Rounds {
 public:
  // An agent that has sent its `last` report is not waited for again.
  void NoteReport(const std::string& agent, bool last);
  void NoteDiagnosis(absl::Time now);
  // To be asked about ten times a second. With a verdict on its way, the job is `urgent`.
  bool IsDiagnosisDue(absl::Time now, size_t hosts, bool urgent);

 private:
  absl::Time diagnosed_ = absl::InfinitePast();
  bool has_reports_ = false;
  absl::flat_hash_set<std::string> reported_;
  // Those that have not reported since their response, and are not lost yet, with its time.
  absl::flat_hash_map<std::string, absl::Time> due_back_;
  // Since when none of them has come back.
  std::optional<absl::Time> quiet_since_;
};

}  // namespace hangdog::coordinator

#endif  // HANGDOG_SERVER_COORDINATOR_ROUNDS_H_
