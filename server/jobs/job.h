// One job on a coordinator: its watch and its rendezvous, each behind a lock, and stored.
#ifndef HANGDOG_SERVER_JOBS_JOB_H_
#define HANGDOG_SERVER_JOBS_JOB_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "common/base/clocks.h"
#include "hangdog/v1/view.pb.h"
#include "server/coordinator/coordinator.h"
#include "server/rendezvous/rendezvous.h"

namespace hangdog::jobs {

class Job;

struct HubOptions {
  std::function<absl::Time()> monotonic_clock;
  std::function<absl::Time()> wall_clock = WallNow;
  // A job that nobody has used for this much of the coordinator's running time is deleted.
  absl::Duration keep_jobs = absl::InfiniteDuration();
  // These may be empty, and may be called from any thread. The first is called for each new or
  // revised incident, with the job's lock held; before any agent is told, unless the job is large.
  std::function<void(const Job&, v1::IncidentUpdate)> on_incident;
  // For each incident of a job that is read back from the state.
  std::function<void(const Job&, const v1::IncidentRecord&)> on_restore;
  std::function<void(const storage::JobEntry&)> on_expiry;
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

  // Whether it is, or has been, so large that its answers wait for a Tick.
  bool is_large() const { return is_large_; }

  // Calls `reply` once, with no lock held: before it returns, or from a later Report or Tick.
  using Reply = std::function<void(absl::StatusOr<v1::WatchResponse>)>;
  void Report(membership::Report report, bool opens_stream, Reply reply)
      ABSL_LOCKS_EXCLUDED(watch_mutex_);
  // What `draw` gives, which is called once for each look, however many ask.
  v1::JobSummary Summary(absl::FunctionRef<v1::JobSummary(coordinator::Coordinator&)> draw)
      ABSL_LOCKS_EXCLUDED(watch_mutex_);
  v1::JobView View(absl::FunctionRef<v1::JobView(coordinator::Coordinator&)> draw)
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

  // By agent.
  using Replies = std::map<std::string, Reply>;

  template <typename Message>
  struct OfLook {
    const Message& Get(coordinator::Coordinator& coordinator,
                       absl::FunctionRef<Message(coordinator::Coordinator&)> draw) {
      if (look != coordinator.last_look()) message = draw(coordinator);
      look = coordinator.last_look();
      return message;
    }

    std::optional<int64_t> look;
    Message message;
  };

  absl::Status CheckRoom(const v1::WatchRequest& report) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(watch_mutex_);
  void Answer(const Replies& replies) ABSL_LOCKS_EXCLUDED(watch_mutex_);
  void SaveIncidents() ABSL_EXCLUSIVE_LOCKS_REQUIRED(watch_mutex_);
  void AnnounceIncidents() ABSL_EXCLUSIVE_LOCKS_REQUIRED(watch_mutex_);

  const std::string name_;
  const rendezvous::Archive archive_;
  const HubOptions& options_;
  absl::Mutex watch_mutex_;
  coordinator::Coordinator coordinator_ ABSL_GUARDED_BY(watch_mutex_);
  // For the reports since the last look.
  Replies replies_ ABSL_GUARDED_BY(watch_mutex_);
  // The numbers of the incidents that are saved, and have yet to go to on_incident.
  std::set<int> unannounced_ ABSL_GUARDED_BY(watch_mutex_);
  OfLook<v1::JobSummary> summary_ ABSL_GUARDED_BY(watch_mutex_);
  OfLook<v1::JobView> view_ ABSL_GUARDED_BY(watch_mutex_);
  std::atomic<bool> is_large_ = false;
  absl::Mutex rendezvous_mutex_;
  rendezvous::Rendezvous rendezvous_ ABSL_GUARDED_BY(rendezvous_mutex_);
};

}  // namespace hangdog::jobs

#endif  // HANGDOG_SERVER_JOBS_JOB_H_
