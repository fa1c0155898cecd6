#include "server/hub/job.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "proto/limits.h"

namespace hangdog::hub {
namespace {

// Older ones stay in the state, but no agent can still be waiting to hear of them.
constexpr int64_t kIncidentsLoaded = 100;

}  // namespace

absl::StatusOr<std::shared_ptr<Job>> Job::Load(const std::string& name, rendezvous::Archive archive,
                                               const HubOptions& options) {
  std::vector<v1::Attempt> attempts;
  std::vector<v1::IncidentRecord> incidents;
  absl::Status status = archive.Transact([&](state::JobRecords& records) {
    attempts = records.ListAttempts();
    incidents = records.ListLatestIncidents(kIncidentsLoaded);
  });
  if (!status.ok()) return status;
  std::shared_ptr<Job> job(new Job(name, archive, options, attempts));
  job->WithCoordinator([&](coordinator::Coordinator& coordinator) {
    for (v1::IncidentRecord& record : incidents) coordinator.outbox().Restore(std::move(record));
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

absl::StatusOr<v1::WatchResponse> Job::Report(v1::WatchRequest report, bool opens_stream) {
  if (absl::Status status = CheckReport(report); !status.ok()) return status;
  const absl::MutexLock lock(&watch_mutex_);
  const auto& hosts = coordinator_.state().hosts();
  if (hosts.size() >= kMostHosts && !hosts.contains(job::AgentOf(report))) {
    return absl::ResourceExhaustedError(
        absl::StrCat("a job may have ", kMostHosts, " hosts at most"));
  }
  if (opens_stream) {
    coordinator_.outbox().Repeat(job::AgentOf(report));
    // A look from before a restart would pass for one that is yet to come.
    report.clear_look();
  }
  v1::WatchResponse response =
      coordinator_.Handle(report, options_.monotonic_clock(), options_.wall_clock());
  SaveIncidents();
  return response;
}

void Job::WithCoordinator(absl::FunctionRef<void(coordinator::Coordinator&)> use) {
  const absl::MutexLock lock(&watch_mutex_);
  use(coordinator_);
}

void Job::SaveIncidents() {
  for (v1::IncidentRecord& record : coordinator_.outbox().TakeChanges()) {
    const absl::Status status =
        archive_.Transact([&](state::JobRecords& records) { records.SetIncident(record); });
    if (!status.ok() && options_.on_error) options_.on_error(status);
    if (!options_.on_incident) continue;
    v1::IncidentUpdate update;
    update.set_number(record.number());
    update.mutable_incident()->Swap(record.mutable_incident());
    options_.on_incident(*this, update);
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
  const absl::MutexLock lock(&watch_mutex_);
  coordinator_.Tick(options_.monotonic_clock(), options_.wall_clock());
  SaveIncidents();
}

}  // namespace hangdog::hub
