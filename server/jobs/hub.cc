#include "server/jobs/hub.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/rpc/limits.h"
#include "server/storage/reserve.h"

namespace hangdog::jobs {
namespace {

// Agents try to connect at least once a second.
constexpr absl::Duration kTimeToComeBack = absl::Seconds(3);
// Also how long after a start the jobs that still run have to show it, before any expires.
constexpr absl::Duration kBetweenTidyings = absl::Minutes(1);
constexpr absl::Duration kKeepLoaded = absl::Hours(1);

}  // namespace

Hub::Hub(std::unique_ptr<storage::Database> database, HubOptions options)
    : database_(std::move(database)),
      options_(std::move(options)),
      started_(options_.monotonic_clock()),
      tidied_(started_) {}

absl::StatusOr<Hub::Loaded*> Hub::Load(const std::string& name, bool may_add) {
  if (absl::Status status = CheckJobName(name); !status.ok()) return status;
  if (const auto found = loaded_.find(name); found != loaded_.end()) {
    found->second.last_wanted = options_.monotonic_clock();
    return &found->second;
  }
  std::optional<int64_t> id;
  bool is_new = false;
  absl::Status status = database_->Transact([&](storage::Transaction& transaction) {
    id = storage::FindJob(transaction, name);
    if (id) return;
    if (!may_add) {
      transaction.Fail(absl::NotFoundError(absl::StrCat("there is no job '", name, "'")));
    } else if (storage::CountJobs(transaction) >= kMostJobs) {
      transaction.Fail(absl::ResourceExhaustedError(absl::StrCat(
          "the coordinator keeps ", kMostJobs, " jobs at most; give it a shorter --keep-jobs")));
    }
    id = storage::AddJob(transaction, name, options_.wall_clock());
    is_new = true;
  });
  if (!status.ok()) return status;
  absl::StatusOr<std::shared_ptr<Job>> job = Job::Load(name, {database_.get(), *id}, options_);
  if (!job.ok()) return job.status();
  if (!is_new) {
    (*job)->WithCoordinator([&](coordinator::Coordinator& coordinator) {
      coordinator.HoldOffUntil(started_ + kTimeToComeBack);
    });
  }
  return &(loaded_[name] = {*std::move(job), options_.monotonic_clock()});
}

absl::StatusOr<std::shared_ptr<Job>> Hub::Open(const std::string& name) {
  const absl::MutexLock lock(&mutex_);
  const absl::StatusOr<Loaded*> loaded = Load(name, true);
  if (!loaded.ok()) return loaded.status();
  if (!std::exchange((*loaded)->opened, true)) MarkUsed(*(*loaded)->job);
  return (*loaded)->job;
}

absl::StatusOr<std::shared_ptr<Job>> Hub::Find(const std::string& name) {
  const absl::MutexLock lock(&mutex_);
  const absl::StatusOr<Loaded*> loaded = Load(name, false);
  if (!loaded.ok()) return loaded.status();
  return (*loaded)->job;
}

absl::StatusOr<std::vector<ListedJob>> Hub::ListJobs(int64_t most) {
  const absl::MutexLock lock(&mutex_);
  std::vector<storage::JobEntry> entries;
  absl::Status status = database_->Transact(
      [&](storage::Transaction& transaction) { entries = storage::ListJobs(transaction, most); });
  if (!status.ok()) return status;
  std::vector<ListedJob> jobs;
  jobs.reserve(entries.size());
  for (const storage::JobEntry& entry : entries)
    jobs.push_back({entry, loaded_.contains(entry.name)});
  return jobs;
}

std::vector<std::shared_ptr<Job>> Hub::LoadedJobs() {
  const absl::MutexLock lock(&mutex_);
  std::vector<std::shared_ptr<Job>> jobs;
  jobs.reserve(loaded_.size());
  for (const auto& [name, loaded] : loaded_) jobs.push_back(loaded.job);
  return jobs;
}

void Hub::Tick() {
  for (const std::shared_ptr<Job>& job : LoadedJobs()) job->Tick();
  const absl::Time now = options_.monotonic_clock();
  if (now - tidied_ < kBetweenTidyings) return;
  // A longer gap means that the coordinator was paused.
  const absl::Duration uptime = std::min(now - std::exchange(tidied_, now), 2 * kBetweenTidyings);
  const absl::MutexLock lock(&mutex_);
  // If this is lost, jobs are only kept for longer.
  database_
      ->Transact(
          [&](storage::Transaction& transaction) { storage::AddUptime(transaction, uptime); })
      .IgnoreError();
  NoteUse();
  if (options_.keep_jobs != absl::InfiniteDuration()) Expire();
  storage::KeepReserve(*database_);
}

void Hub::MarkUsed(const Job& job) {
  absl::Status status = database_->Transact([&](storage::Transaction& transaction) {
    storage::JobRecords(transaction, job.id()).MarkUsed(options_.wall_clock());
  });
  if (!status.ok() && options_.on_error) options_.on_error(status);
}

void Hub::NoteUse() {
  const absl::Time now = options_.monotonic_clock();
  for (auto& [name, loaded] : loaded_) {
    const bool held = loaded.job.use_count() > 1;
    if (loaded.opened) MarkUsed(*loaded.job);
    if (held || loaded.opened) loaded.last_wanted = now;
    loaded.opened = loaded.opened && held;
  }
  std::erase_if(loaded_,
                [&](const auto& entry) { return now - entry.second.last_wanted > kKeepLoaded; });
}

void Hub::Expire() {
  std::vector<storage::JobEntry> expired;
  absl::Status status = database_->Transact([&](storage::Transaction& transaction) {
    expired = storage::ListJobsUnusedFor(transaction, options_.keep_jobs);
    std::erase_if(expired, [&](const storage::JobEntry& entry) {
      const auto found = loaded_.find(entry.name);
      return found != loaded_.end() && found->second.job.use_count() > 1;
    });
    for (const storage::JobEntry& entry : expired) {
      storage::JobRecords(transaction, entry.id).RemoveAll();
    }
  });
  if (!status.ok()) {
    if (options_.on_error) options_.on_error(status);
    return;
  }
  for (const storage::JobEntry& entry : expired) {
    loaded_.erase(entry.name);
    if (options_.on_expiry) options_.on_expiry(entry);
  }
}

}  // namespace hangdog::jobs
