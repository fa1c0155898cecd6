// One job on a coordinator: its watch and its rendezvous, each behind a lock, and stored.
#ifndef HANGDOG_SERVER_HUB_JOB_H_
#define HANGDOG_SERVER_HUB_JOB_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "server/coordinator/coordinator.h"
#include "server/rendezvous/rendezvous.h"

namespace hangdog::hub {

class Job;

struct HubOptions {
  std::function<absl::Time()> monotonic_clock;
  std::function<absl::Time()> wall_clock = absl::Now;
  // A job that nobody has used for this long is deleted.
  absl::Duration keep_jobs = absl::InfiniteDuration();
  // These may be empty, and may be called from any thread. The first is called for each new or
  // revised incident before any agent is told, with the job's lock held.
  std::function<void(const Job&, const v1::IncidentUpdate&)> on_incident;
  std::function<void(const state::JobEntry&)> on_expiry;
  // Something could not be stored, and no caller is there to be told.
  std::function<void(const absl::Status&)> on_error;
};

// Thread-safe.
class Job {
 public:
  // `options` and the database must outlive the job.
  static absl::StatusOr<std::shared_ptr<Job>> Load(const std::string& name,
                                                   rendezvous::Archive archive,
                                                   const HubOptions& options);

  const std::string& name() const { return name_; }
  int64_t id() const { return archive_.job; }

  absl::StatusOr<v1::WatchResponse> Report(v1::WatchRequest report, bool opens_stream)
      ABSL_LOCKS_EXCLUDED(watch_mutex_);
  void WithCoordinator(absl::FunctionRef<void(coordinator::Coordinator&)> use)
      ABSL_LOCKS_EXCLUDED(watch_mutex_);

  // As Rendezvous::Handle and HangUp.
  void Call(v1::CallRequest call, std::shared_ptr<rendezvous::Line> line)
      ABSL_LOCKS_EXCLUDED(rendezvous_mutex_);
  void HangUp(const rendezvous::Line& line) ABSL_LOCKS_EXCLUDED(rendezvous_mutex_);

  void Tick() ABSL_LOCKS_EXCLUDED(watch_mutex_, rendezvous_mutex_);

 private:
  Job(std::string name, rendezvous::Archive archive, const HubOptions& options,
      const std::vector<v1::Attempt>& attempts);

  void SaveIncidents() ABSL_EXCLUSIVE_LOCKS_REQUIRED(watch_mutex_);

  const std::string name_;
  const rendezvous::Archive archive_;
  const HubOptions& options_;
  absl::Mutex watch_mutex_;
  coordinator::Coordinator coordinator_ ABSL_GUARDED_BY(watch_mutex_);
  absl::Mutex rendezvous_mutex_;
  rendezvous::Rendezvous rendezvous_ ABSL_GUARDED_BY(rendezvous_mutex_);
};

}  // namespace hangdog::hub

#endif  // HANGDOG_SERVER_HUB_JOB_H_
