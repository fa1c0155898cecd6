// Keeps one job's state, has it diagnosed after each report, and answers with what to do. It has no
// clock, thread or socket of its own.
#ifndef HANGDOG_SERVER_COORDINATOR_COORDINATOR_H_
#define HANGDOG_SERVER_COORDINATOR_COORDINATOR_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/time/time.h"
#include "server/coordinator/memory_watch.h"
#include "server/coordinator/training_watch.h"
#include "server/job/job_state.h"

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

  // `wall` only dates incidents.
  v1::WatchResponse Handle(const v1::WatchRequest& report, absl::Time monotonic, absl::Time wall);
  // Looks at the job if no report has come for a while, since silence is news too.
  void Tick(absl::Time monotonic, absl::Time wall);
  // Draws no conclusion before then, so that after a restart all hosts can come back first.
  void HoldOffUntil(absl::Time monotonic) { hold_off_until_ = monotonic; }
  // Asks for all stacks, unless that is under way. The dump fills up as the hosts report.
  std::shared_ptr<const StackDump> DumpStacks();

  const job::JobState& state() const { return state_; }
  // Those of the training that was last looked at.
  const diagnosis::Options& options() const { return book_.options; }
  Outbox& outbox() { return book_.outbox; }

 private:
  Moment Advance(const v1::WatchRequest* report, absl::Time monotonic, absl::Time wall);
  bool IsInterrupted() const;
  void LookAtTrainings(const Moment& now);

  Casebook book_;
  job::JobState state_;
  int64_t last_look_ = 0;
  std::optional<absl::Time> last_looked_;
  absl::Time hold_off_until_ = absl::InfinitePast();
  // By the training's id, and by agent.
  std::map<std::string, TrainingWatch> watches_;
  std::map<std::string, MemoryWatch> memory_;
  std::weak_ptr<StackDump> dump_;
};

}  // namespace hangdog::coordinator

#endif  // HANGDOG_SERVER_COORDINATOR_COORDINATOR_H_
