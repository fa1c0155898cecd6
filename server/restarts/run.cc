#include "server/restarts/run.h"

#include <algorithm>

#include "proto/util/run.h"
#include "server/restarts/progress.h"
#include "server/restarts/summary.h"
#include "server/wording/run.h"

namespace hangdog::restarts {
namespace {

// So that a record shows how long ago a host was last heard.
constexpr double kStorePeriodSeconds = 60;

}  // namespace

void Run::Restore(v1::RunRecord record) {
  if (record.attempts().empty()) return;
  hosts_.Restore(record);
  run_ = std::move(record);
  run_.clear_hosts();
  is_stored_ = true;
}

void Run::Advance(absl::Time monotonic, absl::Time wall) {
  wall_ = wall;
  if (!advanced_ && !run_.attempts().empty()) {
    now_ =
        std::max(attempt().end(), absl::ToDoubleSeconds(wall - absl::UnixEpoch()) - run_.began());
    last_incident_at_ = now_;
  }
  const absl::Duration step = monotonic - std::exchange(advanced_, monotonic).value_or(monotonic);
  const double seconds = std::max(0.0, absl::ToDoubleSeconds(step));
  now_ += seconds;
  unaged_seconds_ += std::min(seconds, kTimings.max_tick_gap.seconds);
}

bool Run::AddReport(const v1::WatchRequest& report) {
  if (!report.has_run()) return true;
  const v1::RunState& state = report.run();
  Host& host = hosts_.FindOrAdd(membership::AgentOf(report), report.host());
  if (host.is_newcomer && !host.record.has_state()) host.known_seconds = -unaged_seconds_;
  host.silent_seconds = -unaged_seconds_;
  host.may_have_started = false;
  changed_ = changed_ || report.last() || state.phase() != host.state().phase() ||
             state.restart_count() != host.state().restart_count();
  *host.record.mutable_state() = state;
  host.record.set_left(report.last());
  host.record.set_exited(now_ - state.exited_seconds_ago());
  return !host.is_member() || FollowMember(report, host);
}

bool Run::FollowMember(const v1::WatchRequest& report, Host& host) {
  const v1::RunState& state = host.state();
  attempt().set_end(now_);
  if (host.is_new()) return true;
  // The coordinator has lost some of its state.
  if (state.restart_count() > restart_count()) {
    BeginAttempt(state.restart_count(),
                 std::max(attempt().start(), now_ - state.started_seconds_ago()));
  }
  host.record.set_attempt(std::max(host.record.attempt(), state.restart_count()));
  if (host.record.attempt() < restart_count()) return false;
  NoteProgress(report, now_, attempt());
  return true;
}

bool Run::Update(const JobFacts& job) {
  hosts_.Age(std::exchange(unaged_seconds_, 0));
  may_start_ = false;
  held_up_seconds_.reset();
  notice_.clear();
  const int last_incident = job.incidents.empty() ? 0 : job.incidents.rbegin()->first;
  last_incident_ = last_incident_.value_or(last_incident);
  AdmitNewcomers(job);
  if (std::exchange(last_incident_, last_incident) != last_incident) last_incident_at_ = now_;
  const int attempts = run_.attempts_size();
  if (is_going()) Proceed(job);
  hosts_.Prune(/*keeps_members=*/is_going() && run_.max_restarts() > 0);
  return run_.attempts_size() > attempts;
}

bool Run::is_going() const { return run_.outcome() == run_state::kRunning; }

void Run::AdmitNewcomers(const JobFacts& job) {
  for (Host* newcomer : hosts_.Newcomers()) {
    if (IsOverFor(*newcomer)) Begin(*newcomer);
    if (!is_going()) continue;
    const bool takes_turns = std::min(run_.max_restarts(), newcomer->state().max_restarts()) > 0;
    const std::optional<Host*> place = takes_turns ? hosts_.FindPlace(*newcomer) : nullptr;
    // One that could not reach the coordinator has started without an order.
    const bool may_replace = !place && hosts_.HasMember([&](const Host& host) {
      return host.name() == newcomer->name() && host.silent_seconds >= newcomer->known_seconds;
    });
    if (!place && (newcomer->is_new() || may_replace)) continue;
    Admit(*newcomer, place.value_or(nullptr));
    const auto reported = job.hosts.find(newcomer->record.agent());
    if (reported != job.hosts.end()) FollowMember(*reported->second.report, *newcomer);
  }
}

// Whether the newcomer is the first of another run.
bool Run::IsOverFor(const Host& newcomer) {
  if (run_.attempts().empty()) return true;
  if (hosts_.HasMember(&Host::present)) return false;
  return !is_going() || std::min(run_.max_restarts(), newcomer.state().max_restarts()) == 0 ||
         now_ - attempt().end() >= kWaitForHostSeconds || !hosts_.HasMember(&Host::lost);
}

void Run::Begin(const Host& first) {
  for (Host* host : hosts_.Members()) host->record.set_dismissed(true);
  const v1::RunState& state = first.state();
  const double age = first.is_new() ? 0 : std::max(0.0, state.started_seconds_ago());
  v1::RunRecord run;
  run.set_began(absl::ToDoubleSeconds(wall_ - absl::UnixEpoch()) - age);
  run.set_outcome(run_state::kRunning);
  run.set_max_restarts(std::max(0, state.max_restarts()));
  run.mutable_events()->Swap(run_.mutable_events());
  run_ = std::move(run);
  now_ = stored_at_ = last_incident_at_ = age;
  // It has been running for a while, so the coordinator may have lost its state.
  hold_off_until_ =
      age > kTimings.max_round_trip.seconds ? now_ + kTimings.restart_grace.seconds : 0;
  BeginAttempt(first.is_new() ? 0 : state.restart_count(), 0);
}

void Run::Admit(Host& newcomer, Host* replaced) {
  const v1::RunState& state = newcomer.state();
  newcomer.is_newcomer = false;
  newcomer.record.set_earlier_events(run_.events().empty() ? 0 : run_.events().rbegin()->number());
  newcomer.record.set_exited(now_ - newcomer.silent_seconds - state.exited_seconds_ago());
  run_.set_max_restarts(std::clamp(state.max_restarts(), 0, run_.max_restarts()));
  changed_ = true;
  // Whatever count it has given its ranks, they are alive beside the others'.
  if (!newcomer.is_clear()) newcomer.record.set_attempt(restart_count());
  if (replaced == nullptr) return;
  replaced->record.set_dismissed(true);
  const bool took_part = replaced->runs() || replaced->record.attempt() == restart_count();
  if (took_part && replaced->is_clear() && replaced->state().status() == 0 && newcomer.is_new()) {
    newcomer.record.set_attempt(restart_count());
  } else if (took_part && attempt().replaced_host().empty()) {
    attempt().set_replaced_host(replaced->name());
    attempt().set_replaced_host_lost(now_ - replaced->silent_seconds);
  }
}

void Run::BeginAttempt(int restart_count, double start) {
  if (!run_.attempts().empty()) attempt().set_end(start);
  run_.clear_restart_at();
  run_.add_attempts()->mutable_result()->set_restart_count(restart_count);
  attempt().set_start(start);
  attempt().set_end(now_);
  attempt().set_earlier_incidents(last_incident_.value_or(0));
  changed_ = true;
}

void Run::NoteBottleneck(v1::Bottleneck bottleneck, double seconds) {
  if (seconds < run_.bottleneck_seconds()) return;
  *run_.mutable_bottleneck() = std::move(bottleneck);
  run_.set_bottleneck_seconds(seconds);
}

v1::RunOrder Run::OrderFor(const std::string& agent) {
  v1::RunOrder order;
  Host* host = hosts_.Find(agent);
  if (host == nullptr) return order;
  if (host->is_newcomer) {
    if (const Host* lost = is_going() ? hosts_.FindMember(&Host::lost) : nullptr) {
      order.set_notice(wording::NewcomerNotice(lost->name(), kWaitForHostSeconds));
    } else if (!is_going() && host->known_seconds >= kSecondsBeforeNotice) {
      order.set_notice(wording::kEarlierRunNotice);
    }
    return order;
  }
  if (host->record.dismissed()) {
    order.set_action(v1::RUN_ACTION_EXIT);
    if (host->state().max_restarts() > 0) order.set_notice(wording::kDismissedNotice);
    return order;
  }

  if (may_start_ && host->is_clear() && host->present() &&
      host->record.attempt() < restart_count()) {
    order.set_action(v1::RUN_ACTION_START);
    order.set_restart_count(restart_count());
    host->may_have_started = true;
  } else if (!is_going() || (run_.max_restarts() == 0 && host->has_exited())) {
    order.set_action(v1::RUN_ACTION_EXIT);
  }
  const bool is_limited = run_.max_restarts() == 0 && host->state().max_restarts() > 0;
  order.set_notice(is_limited ? wording::kNoRestartsNotice : host->runs() ? "" : notice_);
  // A coordinator that has lost its state counts anew.
  const int last = run_.events().empty() ? 0 : run_.events().rbegin()->number();
  const int had = host->state().last_event() > last ? 0 : host->state().last_event();
  for (const v1::RunEvent& event : run_.events()) {
    if (event.number() > std::max(had, host->record.earlier_events())) *order.add_events() = event;
  }
  if (host->has_exited() || host->record.left()) {
    v1::RunSummary& summary = *order.mutable_summary() = Summarize(run_);
    v1::RunAttempt& latest = *summary.mutable_attempts()->rbegin();
    if (!latest.has_status() && host->has_exited() && host->record.attempt() == restart_count()) {
      latest.set_status(host->state().status());
    }
    order.set_summary_text(wording::SummaryText(summary));
  }
  return order;
}

bool Run::steps_overdue() const { return is_going() && AreStepsOverdue(run_.attempts()); }

std::optional<v1::RunStatus> Run::status() const {
  return run_.max_restarts() > 0 ? std::optional(StatusOf(run_)) : std::nullopt;
}

std::optional<v1::RunRecord> Run::TakeChange() {
  const bool is_stale = is_going() && attempt().end() - stored_at_ >= kStorePeriodSeconds;
  if (!std::exchange(changed_, false) && !is_stale) return std::nullopt;
  stored_at_ = now_;
  // There is nothing to keep of a run without restarts, but that the one before it is over.
  if (!std::exchange(is_stored_, run_.max_restarts() > 0) && !is_stored_) return std::nullopt;
  v1::RunRecord record;
  if (!is_stored_) return record;
  record = run_;
  hosts_.Store(record);
  return record;
}

}  // namespace hangdog::restarts
