// All the jobs of one coordinator, kept apart.
#ifndef HANGDOG_SERVER_JOBS_JOB_REGISTRY_H_
#define HANGDOG_SERVER_JOBS_JOB_REGISTRY_H_

#include <map>
#include <memory>
#include <string>
#include <utility>

#include "proto/util/view_source.h"
#include "server/jobs/job.h"

namespace hangdog::jobs {

// That of a request that names none.
inline constexpr char kDefaultJob[] = "default";

// Thread-safe. A job counts as in use for as long as anyone else holds a pointer to it.
class JobRegistry final : public ViewSource {
 public:
  JobRegistry(std::unique_ptr<storage::Database> database, RegistryOptions options)
      : database_(std::move(database)), options_(std::move(options)) {}

  // Makes the job if there is none of that name.
  absl::StatusOr<std::shared_ptr<Job>> Open(const std::string& name) ABSL_LOCKS_EXCLUDED(mutex_);
  // For viewing only, so it does not put off the job's expiry. NOT_FOUND if there is none.
  absl::StatusOr<std::shared_ptr<Job>> Find(const std::string& name) ABSL_LOCKS_EXCLUDED(mutex_);

  // The thousand that were used last.
  absl::StatusOr<v1::ListJobsResponse> ListJobs() override;
  absl::StatusOr<v1::JobView> GetJob(const std::string& job) override;
  absl::StatusOr<v1::Incident> GetIncident(const std::string& job, int number) override;
  absl::StatusOr<v1::TakeStacksResponse> TakeStacks(const std::string& job) override;

  // Ends the waits that have run out, notices silence, and deletes old jobs. To be called every
  // Timings::tick_period, from one thread.
  void Tick() ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  struct Loaded {
    std::shared_ptr<Job> job;
    // Monotonic.
    absl::Time last_wanted;
    // Someone has opened it, and may still hold it.
    bool opened = false;
  };

  absl::StatusOr<Loaded*> Load(const std::string& name, bool may_add)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // By id. Unlike Find, this does not keep them in memory.
  std::map<int64_t, std::shared_ptr<Job>> LoadedJobs() ABSL_LOCKS_EXCLUDED(mutex_);
  void MarkUsed(const Job& job);
  void UnloadIdleJobs() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void DeleteExpiredJobs() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::unique_ptr<storage::Database> database_;
  const RegistryOptions options_;
  const absl::Time started_ = options_.monotonic_clock();
  absl::Time cleaned_ = started_;
  absl::Mutex mutex_;
  std::map<std::string, Loaded> loaded_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace hangdog::jobs

#endif  // HANGDOG_SERVER_JOBS_JOB_REGISTRY_H_
