#include "server/jobs/job.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "common/rpc/limits.h"

namespace hangdog::jobs {
namespace {

// Older ones stay in the state, but no agent can still be waiting to hear of them.
constexpr int64_t kIncidentsLoaded = 100;

}  // namespace

absl::StatusOr<std::shared_ptr<Job>> Job::Load(const std::string& name, rendezvous::Archive archive,
                                               const HubOptions& options) {
  std::vector<v1::Attempt> attempts;
  std::vector<v1::IncidentRecord> incidents;
  absl::Status status = archive.Transact([&](storage::JobRecords& records) {
    attempts = records.ListAttempts();
    incidents = records.ListLatestIncidents(kIncidentsLoaded);
  });
  if (!status.ok()) return status;
  std::shared_ptr<Job> job(new Job(name, archive, options, attempts));
  job->WithCoordinator([&](coordinator::Coordinator& coordinator) {
    for (v1::IncidentRecord& record : incidents) {
      if (options.on_restore) options.on_restore(*job, record);
      coordinator.outbox().Restore(std::move(record));
    }
  });
  return job;
}

Job::Job(std::string name, rendezvous::Archive archive, const HubOptions& options,
         const std::vector<v1::Attempt>& attempts)
    : name_(std::move(name)),
      archive_(archive),
      options_(options),
      coordinator_(diagnosis::Options()),
      rendezvous_(archive, attempts, options.monotonic_clock()) {}

absl::Status Job::CheckRoom(const v1::WatchRequest& report) const {
  const auto& hosts = coordinator_.hosts();
  if (hosts.size() < kMostHosts || hosts.contains(membership::AgentOf(report)))
    return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("a job may have ", kMostHosts, " hosts at most"));
}

void Job::Report(membership::Report report, bool opens_stream, Reply reply) {
  absl::Status status = CheckReport(*report);
  const std::string agent = membership::AgentOf(*report);
  // A look from before a restart would pass for one that is yet to come.
  if (opens_stream) report->clear_look();
  Replies due;
  {
    const absl::MutexLock lock(&watch_mutex_);
    status.Update(CheckRoom(*report));
    const absl::Time monotonic = options_.monotonic_clock();
    const absl::Time wall = options_.wall_clock();
    if (status.ok() && coordinator_.Take(std::move(report), monotonic, wall)) {
      if (opens_stream) coordinator_.outbox().Repeat(agent);
      std::swap(reply, replies_[agent]);
      if (coordinator_.is_large()) {
        is_large_ = true;
      } else {
        coordinator_.Look(monotonic, wall);
        due.swap(replies_);
      }
      SaveIncidents();
    }
  }
  // What is left here was refused, or came by a stream that its agent has given up.
  if (reply) reply(status.ok() ? absl::StatusOr<v1::WatchResponse>(absl::in_place) : status);
  Answer(due);
}

// One at a time, so that the hosts that report again meanwhile need not wait.
void Job::Answer(const Replies& replies) {
  for (const auto& [agent, reply] : replies) {
    v1::WatchResponse response;
    {
      const absl::MutexLock lock(&watch_mutex_);
      // It has reported again, so by a new stream.
      if (!replies_.contains(agent)) response = coordinator_.Answer(agent);
    }
    reply(std::move(response));
  }
}

v1::JobView Job::View(absl::FunctionRef<v1::JobView(coordinator::Coordinator&)> draw) {
  const absl::MutexLock lock(&watch_mutex_);
  return view_.Get(coordinator_, draw);
}

v1::JobSummary Job::Summary(absl::FunctionRef<v1::JobSummary(coordinator::Coordinator&)> draw) {
  const absl::MutexLock lock(&watch_mutex_);
  return summary_.Get(coordinator_, draw);
}

void Job::WithCoordinator(absl::FunctionRef<void(coordinator::Coordinator&)> use) {
  const absl::MutexLock lock(&watch_mutex_);
  use(coordinator_);
}

void Job::SaveIncidents() {
  for (const int number : coordinator_.outbox().TakeChanges()) {
    const v1::IncidentRecord& record = coordinator_.outbox().record(number);
    const absl::Status status =
        archive_.Transact([&](storage::JobRecords& records) { records.SetIncident(record); });
    if (!status.ok() && options_.on_error) options_.on_error(status);
    if (options_.on_incident) unannounced_.insert(number);
  }
  if (!is_large_) AnnounceIncidents();
}

void Job::AnnounceIncidents() {
  for (const int number : std::exchange(unannounced_, {})) {
    options_.on_incident(*this, coordinator::UpdateOf(coordinator_.outbox().record(number)));
  }
}

void Job::Call(v1::CallRequest call, std::shared_ptr<rendezvous::Line> line) {
  const absl::MutexLock lock(&rendezvous_mutex_);
  rendezvous_.Handle(std::move(call), std::move(line), options_.monotonic_clock());
}

void Job::HangUp(const rendezvous::Line& line) {
  const absl::MutexLock lock(&rendezvous_mutex_);
  rendezvous_.HangUp(line, options_.monotonic_clock());
}

void Job::Tick() {
  {
    const absl::MutexLock lock(&rendezvous_mutex_);
    rendezvous_.Tick(options_.monotonic_clock());
  }
  Replies due;
  {
    const absl::MutexLock lock(&watch_mutex_);
    if (coordinator_.Tick(options_.monotonic_clock(), options_.wall_clock())) due.swap(replies_);
    SaveIncidents();
  }
  Answer(due);
  const absl::MutexLock lock(&watch_mutex_);
  AnnounceIncidents();
}

}  // namespace hangdog::jobs
