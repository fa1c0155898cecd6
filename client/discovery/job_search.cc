#include "client/discovery/job_search.h"

#include <future>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/rpc/remote_source.h"

namespace hangdog::discovery {
namespace {

constexpr size_t kMaxJobsShown = 50;

JobSearch SearchThisMachine(const JobLocation& wanted) {
  JobSearch search;
  // Two runs of one job on a coordinator would show the same.
  std::set<std::pair<std::string, std::string>> seen;
  for (const auto& [pid, run] : ReadDiscoveryFiles()) {
    const bool matches = (wanted.job.empty() || run.job == wanted.job) &&
                         (wanted.run_pid == 0 || pid == wanted.run_pid);
    if (matches && seen.emplace(run.endpoint.address, run.job).second) search.jobs.push_back(run);
  }
  if (!search.jobs.empty()) return search;
  search.errors.push_back(absl::StrCat(
      "found no running job of yours", wanted.job.empty() ? "" : " named '" + wanted.job + "'",
      wanted.run_pid == 0 ? "" : absl::StrCat(" with pid ", wanted.run_pid),
      " on this machine; start one with hangdog run, or give --coordinator HOST:PORT"));
  return search;
}

JobSearch SearchCoordinator(const rpc::Endpoint& endpoint) {
  JobSearch search;
  const absl::StatusOr<v1::ListJobsResponse> list = rpc::RemoteSource(endpoint).ListJobs();
  if (!list.ok()) {
    search.Fail(list.status());
    return search;
  }
  for (const v1::JobSummary& job : list->jobs()) {
    if (job.state() != "ended") search.jobs.push_back({.job = job.name(), .endpoint = endpoint});
  }
  if (search.jobs.size() > kMaxJobsShown) {
    search.errors.push_back(absl::StrCat(search.jobs.size() - kMaxJobsShown,
                                         " more jobs are running; name one with --job"));
    search.jobs.resize(kMaxJobsShown);
  } else if (search.jobs.empty()) {
    search.errors.push_back(
        "the coordinator has no running job" +
        (list->jobs().empty() ? ""
                              : "; for the last that ended, give --job " + list->jobs(0).name()));
  }
  return search;
}

}  // namespace

void JobSearch::Fail(const absl::Status& error) {
  errors.emplace_back(error.message());
  refused = !absl::IsUnavailable(error) && !absl::IsNotFound(error);
}

JobSearch FindJobs(const JobLocation& wanted) {
  if (wanted.endpoint.address.empty()) return SearchThisMachine(wanted);
  return wanted.job.empty() ? SearchCoordinator(wanted.endpoint) : JobSearch{.jobs = {wanted}};
}

// All at once, since a run that was stopped by Ctrl-Z takes the whole timeout.
v1::JobViewList FetchJobs(JobSearch& search) {
  std::vector<std::future<absl::StatusOr<v1::JobView>>> answers;
  answers.reserve(search.jobs.size());
  for (const JobLocation& location : search.jobs) {
    const auto fetch = [&] { return rpc::RemoteSource(location.endpoint).GetJob(location.job); };
    answers.push_back(std::async(std::launch::async, fetch));
  }
  v1::JobViewList list;
  for (size_t i = 0; i < answers.size(); ++i) {
    absl::StatusOr<v1::JobView> job = answers[i].get();
    const platform::Pid pid = search.jobs[i].run_pid;
    if (job.ok()) {
      job->set_run_pid(pid);
      *list.add_jobs() = *std::move(job);
    } else if (pid == 0) {
      search.Fail(job.status());
    } else {
      search.errors.push_back(
          absl::StrCat("run ", pid, " may be stopped or ending: ", job.status().message()));
    }
  }
  return list;
}

}  // namespace hangdog::discovery
