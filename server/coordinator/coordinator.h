// Keeps one job's state, has it diagnosed, and answers each report with what to do. It has no
// clock, thread or socket of its own.
#ifndef HANGDOG_SERVER_COORDINATOR_COORDINATOR_H_
#define HANGDOG_SERVER_COORDINATOR_COORDINATOR_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/time/time.h"
#include "server/coordinator/memory_watch.h"
#include "server/coordinator/rounds.h"
#include "server/coordinator/training_watch.h"
#include "server/membership/job_state.h"

namespace hangdog::coordinator {

class StackDump;

// Not thread-safe.
class Coordinator {
 public:
  // `options` hold until a host sends its own.
  explicit Coordinator(diagnosis::Options options) : book_{.options = std::move(options)} {}
  // Its parts point to each other.
  Coordinator(const Coordinator&) = delete;
  Coordinator& operator=(const Coordinator&) = delete;

  // Take, Look and Answer in one. `wall` only dates incidents.
  v1::WatchResponse Handle(const v1::WatchRequest& report, absl::Time monotonic, absl::Time wall);

  // Returns false, and does nothing, if its agent has sent a later one. Otherwise its answer is due
  // after the next look.
  bool Take(membership::Report report, absl::Time monotonic, absl::Time wall);
  void Look(absl::Time monotonic, absl::Time wall);
  v1::WatchResponse Answer(const std::string& agent);
  // Looks if a round of reports is complete, or none has come for a while. Returns whether it did.
  bool Tick(absl::Time monotonic, absl::Time wall);
  // Only Tick should look at such a job; see Rounds.
  bool is_large() const { return IsLargeJob(hosts().size()); }

  // Draws no conclusion before then, so that after a restart all hosts can come back first.
  void HoldOffUntil(absl::Time monotonic) { hold_off_until_ = monotonic; }
  // Asks for all stacks, unless that is under way. The dump fills up as the hosts report.
  std::shared_ptr<const StackDump> DumpStacks();

  // Valid until the next call that is given the time.
  const std::vector<membership::Training>& Trainings() { return state_.Trainings(); }
  const std::map<std::string, membership::Host>& hosts() const { return state_.hosts(); }
  // Rises with each look.
  int64_t last_look() const { return last_look_; }
  Outbox& outbox() { return book_.outbox; }

 private:
  void Advance(absl::Time monotonic);
  void LookAtTrainings(const Moment& now);

  Casebook book_;
  membership::JobState state_;
  int64_t last_look_ = 0;
  std::optional<absl::Time> advanced_;
  Rounds rounds_;
  // As of the last look.
  bool verdict_pending_ = false;
  absl::Time hold_off_until_ = absl::InfinitePast();
  // By the training's id, and by agent.
  std::map<std::string, TrainingWatch> watches_;
  std::map<std::string, MemoryWatch> memory_;
  // Those of `watches_` that have a verdict on its way.
  std::vector<TrainingWatch*> pending_;
  std::weak_ptr<StackDump> dump_;
};

}  // namespace hangdog::coordinator

#endif  // HANGDOG_SERVER_COORDINATOR_COORDINATOR_H_
