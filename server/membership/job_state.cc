#include "server/membership/job_state.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "server/membership/launches.h"

namespace hangdog::membership {
namespace {

// An agent keeps its dead for as long.
constexpr double kKeepTheAbsentSeconds = 30;
constexpr double kKeepTheLostSeconds = 3600;

}  // namespace

void JobState::Pass(double seconds) {
  time_ += seconds;
  trainings_.reset();
}

const Host& JobState::Take(Report report) {
  const auto [entry, is_new] = hosts_.try_emplace(AgentOf(*report));
  Host& host = entry->second;
  if (is_new || report->sequence() > host.report->sequence()) {
    trainings_.reset();
    host = {.report = std::move(report), .aged_until = time_};
  }
  return host;
}

void JobState::NoteAnswers() {
  for (auto& [agent, host] : hosts_) {
    host.AgeUntil(time_);
    if (!host.answered_seconds_ago) host.answered_seconds_ago = 0;
  }
}

std::vector<std::string> JobState::ForgetAbsentHosts() {
  const std::vector<Training>& trainings = Trainings();
  std::set<std::string> absent;
  for (const auto& [agent, host] : hosts_) {
    if (host.answered_seconds_ago > kKeepTheAbsentSeconds) absent.insert(agent);
  }
  if (absent.empty()) return {};
  const auto runs = [](const Member* member) { return member->heard && !member->gone(); };
  for (const Training& training : trainings) {
    const bool goes_on = std::ranges::any_of(training.Everyone(), runs);
    for (const Member& member : training.members) {
      const bool may_return =
          member.lost() && !member.host->last() && member.silent_seconds < kKeepTheLostSeconds;
      if (goes_on || may_return) absent.erase(AgentOf(*member.host));
    }
  }
  for (const std::string& agent : absent) hosts_.erase(agent);
  if (!absent.empty()) trainings_.reset();
  return {absent.begin(), absent.end()};
}

const std::vector<Training>& JobState::Trainings() {
  if (trainings_) return *trainings_;
  for (auto& [agent, host] : hosts_) host.AgeUntil(time_);
  const std::vector<Member> processes = ListProcesses();
  std::vector<Training> trainings = seating_.Seat(processes, time_);
  MergeStrays(trainings);
  AddLaunches(processes, trainings);
  return trainings_.emplace(std::move(trainings));
}

std::vector<Member> JobState::ListProcesses() const {
  std::vector<Member> processes;
  absl::flat_hash_map<int64_t, size_t> by_id;
  absl::flat_hash_map<int32_t, size_t> by_pid;
  for (const auto& [agent, host] : hosts_) {
    by_id.clear();
    by_pid.clear();
    // Parents come before their children.
    for (const v1::Process& process : host.report->processes()) {
      if (process.worker()) {
        const auto owner = by_id.find(process.owner_id());
        if (owner != by_id.end()) processes[owner->second].workers.push_back(&process);
        continue;
      }
      const auto launcher = by_pid.find(process.slot().launcher_pid());
      if (launcher != by_pid.end()) processes[launcher->second].children.push_back(&process);
      by_id[process.id()] = by_pid[process.pid()] = processes.size();
      processes.push_back({.host = &*host.report,
                           .process = &process,
                           .silent_seconds = host.silent_seconds,
                           .heard = host.heard()});
    }
  }
  return processes;
}

}  // namespace hangdog::membership
