#include "client/agent/run_tracker.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "common/text/format.h"

namespace hangdog::agent {
namespace {

// For a coordinator that is out of reach. Only a failed job has much to gain by waiting.
constexpr absl::Duration kUsualPatience = absl::Seconds(30);
constexpr absl::Duration kPatienceAfterFailure = absl::Minutes(10);

}  // namespace

RunTracker::RunTracker(int max_restarts, bool has_other_hosts, Announcer& announcer, absl::Time now)
    : announcer_(announcer), started_(now), exited_(now), heard_(now) {
  state_.set_max_restarts(max_restarts);
  state_.set_phase(max_restarts > 0 && has_other_hosts ? v1::RUN_PHASE_NEW : v1::RUN_PHASE_RUNNING);
}

void RunTracker::NoteStart(int restart_count, absl::Time now) {
  started_ = now;
  state_.set_phase(v1::RUN_PHASE_RUNNING);
  state_.set_restart_count(restart_count);
  state_.clear_status();
  state_.clear_start_failed();
}

void RunTracker::NoteExit(int status, bool start_failed, absl::Time now) {
  exited_ = now;
  state_.set_phase(v1::RUN_PHASE_EXITED);
  state_.set_status(status);
  state_.set_start_failed(start_failed);
}

void RunTracker::SetReady(bool ready) {
  state_.set_phase(ready ? v1::RUN_PHASE_READY : v1::RUN_PHASE_EXITED);
}

v1::RunState RunTracker::Describe(absl::Time now) const {
  v1::RunState state = state_;
  if (phase() == v1::RUN_PHASE_NEW) return state;
  state.set_started_seconds_ago(absl::ToDoubleSeconds(now - started_));
  if (phase() != v1::RUN_PHASE_RUNNING) {
    state.set_exited_seconds_ago(absl::ToDoubleSeconds(now - exited_));
  }
  return state;
}

void RunTracker::Apply(const v1::RunOrder& order, absl::Time now) {
  heard_ = now;
  for (const v1::RunEvent& event : order.events()) {
    announcer_.Announce(event);
    state_.set_last_event(event.number());
  }
  if (!order.notice().empty() && order.notice() != order_.notice()) announcer_.Tell(order.notice());
  order_ = order;
}

void RunTracker::CheckSilence(absl::Time now) {
  if (phase() == v1::RUN_PHASE_RUNNING || !AwaitsOrder()) return;
  const bool is_new = phase() == v1::RUN_PHASE_NEW;
  const absl::Duration patience =
      status() != 0 && MayRestart() ? kPatienceAfterFailure : kUsualPatience;
  if (now - std::max(heard_, exited_) < patience) return;
  announcer_.Tell(absl::StrCat("the coordinator has not said for ",
                               SecondsText(absl::ToDoubleSeconds(patience)),
                               is_new ? " which attempt this is, so the command starts as the first"
                                      : " whether to restart, so the command is not run again"));
  order_.set_action(is_new ? v1::RUN_ACTION_START : v1::RUN_ACTION_EXIT);
  if (is_new) order_.clear_restart_count();
}

bool RunTracker::AwaitsOrder() const {
  return state_.max_restarts() > 0 && !state_.interrupted() &&
         order_.action() != v1::RUN_ACTION_EXIT;
}

bool RunTracker::MayRestart() const {
  return AwaitsOrder() && state_.restart_count() < state_.max_restarts();
}

std::optional<int> RunTracker::DueAttempt() const {
  const int count = order_.restart_count();
  const bool may_start = phase() == v1::RUN_PHASE_NEW ||
                         (phase() == v1::RUN_PHASE_READY && count > state_.restart_count());
  if (!may_start || !MayRestart() || order_.action() != v1::RUN_ACTION_START) return std::nullopt;
  return count;
}

std::optional<int> RunTracker::FinishedAttempt() const {
  const auto& attempts = order_.summary().attempts();
  if (phase() != v1::RUN_PHASE_NEW || order_.action() == v1::RUN_ACTION_START || attempts.empty()) {
    return std::nullopt;
  }
  return attempts.rbegin()->restart_count();
}

}  // namespace hangdog::agent
