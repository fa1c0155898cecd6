// All the jobs of one coordinator, kept apart.
#ifndef HANGDOG_SERVER_JOBS_HUB_H_
#define HANGDOG_SERVER_JOBS_HUB_H_

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "server/jobs/job.h"
#include "server/storage/records.h"

namespace hangdog::jobs {

// That of a report that names none.
inline constexpr char kDefaultJob[] = "default";

struct ListedJob : storage::JobEntry {
  // It is in memory, so it has been used of late.
  bool loaded = false;
};

// Thread-safe. A job counts as in use for as long as anyone else holds a pointer to it.
class Hub {
 public:
  Hub(std::unique_ptr<storage::Database> database, HubOptions options);

  // Makes the job if there is none of that name.
  absl::StatusOr<std::shared_ptr<Job>> Open(const std::string& name) ABSL_LOCKS_EXCLUDED(mutex_);
  // For looking only, so it does not put off the job's expiry. NOT_FOUND if there is none.
  absl::StatusOr<std::shared_ptr<Job>> Find(const std::string& name) ABSL_LOCKS_EXCLUDED(mutex_);
  // The most recently used first.
  absl::StatusOr<std::vector<ListedJob>> ListJobs(int64_t most) ABSL_LOCKS_EXCLUDED(mutex_);
  // Those in memory. Unlike Find, this does not keep them there.
  std::vector<std::shared_ptr<Job>> LoadedJobs() ABSL_LOCKS_EXCLUDED(mutex_);

  // Ends the waits that have run out, notices silence, and deletes old jobs. To be called about ten
  // times a second, from one thread.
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
  void MarkUsed(const Job& job);
  void NoteUse() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Expire() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::unique_ptr<storage::Database> database_;
  const HubOptions options_;
  const absl::Time started_;
  absl::Time tidied_;
  absl::Mutex mutex_;
  std::map<std::string, Loaded> loaded_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace hangdog::jobs

#endif  // HANGDOG_SERVER_JOBS_HUB_H_
