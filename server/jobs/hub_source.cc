#include "server/jobs/hub_source.h"

#include <algorithm>
#include <map>
#include <memory>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "server/coordinator/stack_dump.h"
#include "server/jobs/hub.h"
#include "server/status/job_view.h"
#include "server/status/states.h"

namespace hangdog::status {
namespace {

using coordinator::Coordinator;

constexpr int kMostJobsListed = 1000;
constexpr absl::Duration kPollPeriod = absl::Milliseconds(50);
constexpr int kPollsForStacks = 230;

// Valid while the job's lock is held.
JobFacts FactsOf(const jobs::Job& job, Coordinator& coordinator) {
  JobFacts facts{.name = job.name(), .trainings = &coordinator.Trainings()};
  for (const int number : coordinator.outbox().IncidentNumbers()) {
    facts.incidents[number] = &coordinator.outbox().incident(number);
  }
  facts.watched = std::ranges::any_of(coordinator.hosts(),
                                      [](const auto& host) { return !host.second.report->last(); });
  return facts;
}

absl::StatusOr<std::shared_ptr<jobs::Job>> Find(jobs::Hub& hub, const std::string& name) {
  return hub.Find(name.empty() ? jobs::kDefaultJob : name);
}

}  // namespace

absl::StatusOr<v1::ListJobsResponse> HubSource::ListJobs() {
  const auto listed = hub_.ListJobs(kMostJobsListed);
  if (!listed.ok()) return listed.status();
  // To find each by its name would keep all in memory for as long as anyone polls.
  std::map<std::string, std::shared_ptr<jobs::Job>> loaded;
  for (const auto& job : hub_.LoadedJobs()) loaded[job->name()] = job;

  v1::ListJobsResponse response;
  for (const jobs::ListedJob& entry : *listed) {
    v1::JobSummary& summary = *response.add_jobs();
    summary.set_name(entry.name);
    summary.set_state(job_state::kEnded);
    summary.set_incident_count(static_cast<int>(entry.incidents));
    if (const std::shared_ptr<jobs::Job>& job = loaded[entry.name]) {
      summary = job->Summary([&](Coordinator& of_job) { return Summarize(FactsOf(*job, of_job)); });
    }
  }
  return response;
}

absl::StatusOr<v1::JobView> HubSource::GetJob(const std::string& job) {
  const auto found = Find(hub_, job);
  if (!found.ok()) return found.status();
  return (*found)->View([&](Coordinator& of_job) { return ViewOf(FactsOf(**found, of_job)); });
}

absl::StatusOr<v1::Incident> HubSource::GetIncident(const std::string& job, int number) {
  const auto found = Find(hub_, job);
  if (!found.ok()) return found.status();
  absl::StatusOr<v1::Incident> incident = absl::NotFoundError(absl::StrCat(
      "incident ", number, " is not among the latest of job '", (*found)->name(), "'"));
  (*found)->WithCoordinator([&](Coordinator& of_job) {
    if (std::ranges::count(of_job.outbox().IncidentNumbers(), number) > 0) {
      incident = of_job.outbox().incident(number);
    }
  });
  return incident;
}

absl::StatusOr<v1::TakeStacksResponse> HubSource::TakeStacks(const std::string& job) {
  return TakeStacks(job, [] { return false; });
}

absl::StatusOr<v1::TakeStacksResponse> HubSource::TakeStacks(const std::string& job,
                                                             absl::FunctionRef<bool()> cancelled) {
  const auto found = Find(hub_, job);
  if (!found.ok()) return found.status();
  // The job's lock guards it.
  std::shared_ptr<const coordinator::StackDump> dump;
  (*found)->WithCoordinator([&](Coordinator& of_job) { dump = of_job.DumpStacks(); });
  absl::StatusOr<v1::TakeStacksResponse> result =
      absl::FailedPreconditionError("the job has no running process that hangdog watches");
  bool over = false;
  for (int poll = 1; !over; ++poll) {
    absl::SleepFor(kPollPeriod);
    const bool is_last = poll == kPollsForStacks || cancelled();
    (*found)->WithCoordinator([&](Coordinator&) {
      over = is_last || dump->complete();
      if (over && !dump->empty()) result = dump->Result();
    });
  }
  return result;
}

}  // namespace hangdog::status
