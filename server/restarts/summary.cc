#include "server/restarts/summary.h"

#include <algorithm>

#include "common/text/format.h"
#include "proto/util/run.h"
#include "proto/util/vocabulary.h"
#include "server/wording/bottleneck.h"

namespace hangdog::restarts {

double LostSeconds(const v1::RunRecord& run, int attempt) {
  const v1::RunAttemptRecord& failed = run.attempts(attempt);
  if (failed.result().cause().empty()) return 0;
  double until = failed.end();
  if (attempt + 1 < run.attempts_size()) {
    const v1::RunAttemptRecord& next = run.attempts(attempt + 1);
    until = next.has_first_step() ? next.first_step() : next.start();
  }
  return std::max(0.0, until - (failed.has_last_step() ? failed.last_step() : failed.start()));
}

v1::RunSummary Summarize(const v1::RunRecord& run) {
  v1::RunSummary summary;
  summary.set_format_version(kFormatVersion);
  summary.set_outcome(run.outcome());
  *summary.mutable_bottleneck() =
      run.has_bottleneck() ? run.bottleneck() : wording::DescribeBottleneck({}, nullptr);
  double trained = 0;
  for (int i = 0; i < run.attempts_size(); ++i) {
    const v1::RunAttemptRecord& record = run.attempts(i);
    v1::RunAttempt& attempt = *summary.add_attempts() = record.result();
    attempt.set_lost_s(Rounded(LostSeconds(run, i)));
    attempt.set_wall_s(Rounded(record.end() - record.start()));
    summary.set_steps(summary.steps() + attempt.steps());
    summary.set_lost_s(Rounded(summary.lost_s() + attempt.lost_s()));
    trained += record.last_step() - record.first_step();
  }
  const double wall = run.attempts().rbegin()->end() - run.attempts(0).start();
  summary.set_wall_s(Rounded(wall));
  if (wall > 0) summary.set_training_share(Rounded(std::min(1.0, trained / wall)));
  return summary;
}

v1::RunStatus StatusOf(const v1::RunRecord& run) {
  const v1::RunSummary summary = Summarize(run);
  const v1::RunAttemptRecord& last = *run.attempts().rbegin();
  const bool is_restarting =
      run.outcome() == run_state::kRunning &&
      (!last.result().cause().empty() || (run.attempts_size() > 1 && !last.resumed()));
  v1::RunStatus status;
  status.set_state(is_restarting ? run_state::kRestarting : run.outcome());
  status.set_restarts(last.result().restart_count());
  status.set_lost_s(summary.lost_s());
  status.set_training_share(summary.training_share());
  return status;
}

}  // namespace hangdog::restarts
