// The simulated job as its agents would describe it.
#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "tests/scenarios/simulator.h"

namespace hangdog::sim {
namespace {

constexpr int kLauncherPid = 100;

std::string GroupName(const std::vector<int>& ranks) { return absl::StrJoin(ranks, ","); }

void CountMessage(const v1::Call& call, v1::Group& group) {
  auto& channels = *group.mutable_channels();
  const auto found = std::ranges::find_if(channels, [&](const v1::Channel& channel) {
    return channel.tag() == call.tag() && channel.has_peer() == call.has_peer() &&
           channel.peer() == call.peer();
  });
  v1::Channel& channel = found == channels.end() ? *channels.Add() : *found;
  channel.set_tag(call.tag());
  if (call.has_peer()) channel.set_peer(call.peer());
  if (call.operation() == v1::OPERATION_SEND) {
    channel.set_sends(channel.sends() + 1);
  } else {
    channel.set_recvs(channel.recvs() + 1);
  }
}

}  // namespace

v1::Group Simulator::DescribeGroup(int index, size_t seat, const std::vector<int>& ranks) const {
  v1::Group group;
  group.set_name(GroupName(ranks));
  group.mutable_ranks()->Add(ranks.begin(), ranks.end());
  const std::vector<Thread>& threads = processes_[index].threads;
  std::set<int> callers;
  for (const Call& call : calls_) {
    if (call.process != index || call.membership != seat || call.group != ranks) continue;
    if (!threads[call.call.thread() - 1].done()) callers.insert(call.call.thread());
    if (IsMessage(call.call)) {
      CountMessage(call.call, group);
    } else {
      *group.add_calls() = call.call;
      group.set_issued(call.call.number());
    }
  }
  for (int id = 1; id <= std::ssize(threads); ++id) {
    if (!threads[id - 1].done() && (callers.empty() || callers.contains(id))) group.add_threads(id);
  }
  return group;
}

v1::Membership Simulator::DescribeSeat(int index, size_t seat) const {
  const Process& process = processes_[index];
  v1::Membership membership = process.seats[seat].membership;
  membership.set_began_seconds_ago(now_ - process.seats[seat].began);
  if (membership.phase() == v1::PHASE_LEFT) {
    membership.set_left_seconds_ago(now_ - process.seats[seat].left);
  }
  for (const std::vector<int>& ranks : groups_) {
    const bool is_member = ranks.empty() || std::ranges::count(ranks, membership.rank()) > 0;
    if (is_member && membership.phase() != v1::PHASE_JOINING) {
      *membership.add_groups() = DescribeGroup(index, seat, ranks);
    }
  }
  if (seat + 1 < process.seats.size() || process.fate.has_exit() || process.fate.has_ending()) {
    return membership;
  }
  for (const Thread& thread : process.threads) {
    if (thread.step == nullptr) continue;
    v1::Wait wait;
    if (thread.awaited != nullptr) {
      wait.set_kind(v1::WAIT_KIND_CALL);
      wait.set_group(GroupName(thread.awaited->group));
      *wait.mutable_call() = thread.awaited->call;
    } else if (thread.step->action == Action::kInit) {
      wait.set_kind(v1::WAIT_KIND_JOIN);
    } else if (thread.step->action == Action::kNewGroup) {
      wait.set_kind(v1::WAIT_KIND_NEW_GROUP);
      *wait.mutable_request() = *membership.requests().rbegin();
    } else {
      continue;
    }
    wait.set_id(thread.wait_id);
    wait.set_thread(static_cast<int>(&thread - process.threads.data()) + 1);
    wait.set_seconds(now_ - thread.since);
    *wait.mutable_site() = SiteAt(thread.step->line);
    if (thread.step->seconds) wait.set_timeout_seconds(*thread.step->seconds);
    *membership.add_waits() = std::move(wait);
  }
  return membership;
}

v1::Process Simulator::DescribeProcess(int index) const {
  const Process& state = processes_[index];
  v1::Process process = state.fate;
  process.set_id(index + 1);
  process.set_pid(kLauncherPid + index + 1);
  process.set_age_seconds(now_);
  v1::LaunchSlot& slot = *process.mutable_slot();
  slot.set_launcher_pid(kLauncherPid);
  slot.set_launch(1);
  slot.set_index(index);
  slot.set_by_torch(true);
  for (size_t seat = 0; seat < state.seats.size(); ++seat) {
    *process.add_memberships() = DescribeSeat(index, seat);
  }
  if (process.has_ending()) {
    process.mutable_ending()->set_seconds_ago(now_ - state.fate.ending().seconds_ago());
  }
  if (process.has_dismissed_seconds_ago()) {
    process.set_dismissed_seconds_ago(now_ - state.fate.dismissed_seconds_ago());
  }
  if (process.has_exit()) {
    process.mutable_exit()->set_seconds_ago(now_ - state.fate.exit().seconds_ago());
    return process;
  }

  v1::Activity& activity = *process.mutable_activity();
  activity.set_idle_seconds(now_ - state.last_work);
  activity.set_network_idle_seconds(now_ - state.last_traffic);
  if (state.last_save) activity.set_saving_seconds_ago(now_ - *state.last_save);
  activity.set_sign("using 100% of a core");
  if (const Thread* frozen = FrozenThread(state)) {
    activity.set_stopped(true);
    activity.set_frozen_seconds(std::max(1e-3, now_ - frozen->since));
  }
  if (const Step* step = state.threads.front().step) {
    activity.set_in_debugger(step->action == Action::kDebug);
    *process.mutable_last_seen() = SiteAt(step->line);
  }
  if (state.expectation != nullptr) {
    process.mutable_expectation()->set_label("checkpoint");
    process.mutable_expectation()->set_allowed_seconds(*state.expectation->seconds);
    process.mutable_expectation()->set_elapsed_seconds(now_ - state.expected_since);
  }
  return process;
}

v1::WatchRequest Simulator::Report(int host, int hosts) const {
  v1::WatchRequest report;
  report.set_host(absl::StrCat("host", host));
  for (int index = host; index < std::ssize(processes_); index += hosts) {
    *report.add_processes() = DescribeProcess(index);
  }
  for (v1::Process& process : *report.mutable_processes()) {
    process.mutable_slot()->set_size(report.processes_size());
    for (v1::Membership& membership : *process.mutable_memberships()) {
      if (hosts > 1) absl::StrReplaceAll({{"127.0.0.1", "host0"}}, membership.mutable_store());
    }
  }
  return report;
}

}  // namespace hangdog::sim
