#include "server/job/job_state.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "server/job/launches.h"

namespace hangdog::job {
namespace {

// An agent keeps its dead for as long.
constexpr double kKeepTheAbsentSeconds = 30;
constexpr double kKeepTheLostSeconds = 3600;

}  // namespace

void JobState::Update(double seconds, const v1::WatchRequest* report) {
  if (seconds > 0) {
    for (auto& [agent, host] : hosts_) host.Age(seconds);
    seating_.Age(seconds);
  }
  if (report != nullptr) {
    const auto [entry, is_new] = hosts_.try_emplace(AgentOf(*report));
    if (is_new || report->sequence() > entry->second.report.sequence()) {
      entry->second = {.report = *report};
      entry->second.report.clear_stacks();
    }
  }
  SortIntoTrainings();
}

std::vector<std::string> JobState::ForgetAbsentHosts() {
  std::set<std::string> absent;
  for (const auto& [agent, host] : hosts_) {
    if (host.silent_seconds > kKeepTheAbsentSeconds) absent.insert(agent);
  }
  if (absent.empty()) return {};
  const auto runs = [](const Member* member) { return member->heard && !member->gone(); };
  for (const Training& training : trainings_) {
    const bool goes_on = std::ranges::any_of(training.Everyone(), runs);
    for (const Member& member : training.members) {
      const bool may_return =
          member.lost() && !member.host->last() && member.silent_seconds < kKeepTheLostSeconds;
      if (goes_on || may_return) absent.erase(AgentOf(*member.host));
    }
  }
  for (const std::string& agent : absent) hosts_.erase(agent);
  if (!absent.empty()) SortIntoTrainings();
  return {absent.begin(), absent.end()};
}

void JobState::SortIntoTrainings() {
  const std::vector<Member> processes = ListProcesses();
  trainings_ = seating_.Seat(processes);
  MergeStrays(trainings_);
  for (Training& training : trainings_) AddLaunch(processes, training);
  std::ranges::move(TrainingsOfTheRest(processes, trainings_), std::back_inserter(trainings_));
}

std::vector<Member> JobState::ListProcesses() const {
  std::vector<Member> processes;
  for (const auto& [agent, host] : hosts_) {
    std::map<int64_t, size_t> by_id;
    std::map<int32_t, size_t> by_pid;
    // Parents come before their children.
    for (const v1::Process& process : host.report.processes()) {
      if (process.worker()) {
        const auto owner = by_id.find(process.owner_id());
        if (owner != by_id.end()) processes[owner->second].workers.push_back(&process);
        continue;
      }
      const auto launcher = by_pid.find(process.slot().launcher_pid());
      if (launcher != by_pid.end()) processes[launcher->second].children.push_back(&process);
      by_id[process.id()] = by_pid[process.pid()] = processes.size();
      processes.push_back({.host = &host.report,
                           .process = &process,
                           .silent_seconds = host.silent_seconds,
                           .heard = host.heard()});
    }
  }
  return processes;
}

}  // namespace hangdog::job
