// Decides when a job's hosts start their command, and when they stop trying. It has no clock,
// thread or socket of its own.
//
// An attempt fails when the command fails on a host, or a host that was lost before it had finished
// is replaced. Once it is over on every host that can be heard, the run gives up or decides to
// restart. The next attempt starts when nothing is left of it, the back-off is over, and every lost
// host has come back or been replaced.
#ifndef HANGDOG_SERVER_RESTARTS_RUN_H_
#define HANGDOG_SERVER_RESTARTS_RUN_H_

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/time/time.h"
#include "server/restarts/hosts.h"

namespace hangdog::restarts {

// A job's latest run. Not thread-safe.
class Run {
 public:
  // Takes back what TakeChange gave before a restart of the coordinator.
  void Restore(v1::RunRecord record);

  // Before each of the next two. `wall` only bridges a restart of the coordinator.
  void Advance(absl::Time monotonic, absl::Time wall);
  // Returns false if the report's processes are of an attempt that another has followed.
  bool AddReport(const v1::WatchRequest& report);
  // For each snapshot. Returns true if an attempt has followed another, whose processes are to be
  // forgotten.
  bool Update(const JobFacts& job);

  // For the summary, which has that of the training that has made steps for longest.
  void NoteBottleneck(v1::Bottleneck bottleneck, double seconds);

  // For an agent whose report has a RunState.
  v1::RunOrder OrderFor(const std::string& agent);
  // Since the attempt failed, if what is left of it holds up the next.
  std::optional<double> held_up_seconds() const { return held_up_seconds_; }
  // For diagnosis::Options.
  bool steps_overdue() const;
  // Absent without --restarts.
  std::optional<v1::RunStatus> status() const;

  // Those since the last call.
  std::vector<v1::RunEvent> TakeEvents() { return std::exchange(new_events_, {}); }
  // What is to be stored, if that has changed since the last call. Reports rebuild the rest.
  std::optional<v1::RunRecord> TakeChange();

 private:
  // Most hosts are ready sooner, and are not worth a line.
  static constexpr double kSecondsBeforeNotice = 15;

  bool is_going() const;
  v1::RunAttemptRecord& attempt() { return *run_.mutable_attempts()->rbegin(); }
  int restart_count() const { return run_.attempts().rbegin()->result().restart_count(); }
  bool has_failed() { return !attempt().result().cause().empty(); }

  // As AddReport.
  bool FollowMember(const v1::WatchRequest& report, Host& host);
  void AdmitNewcomers(const JobFacts& job);
  bool IsOverFor(const Host& newcomer);
  void Begin(const Host& first);
  void Admit(Host& newcomer, Host* replaced);
  void BeginAttempt(int restart_count, double start);

  void Proceed(const JobFacts& job);
  void DismissUnneededHosts(const JobFacts& job);
  void ExplainAttempt(const JobFacts& job);
  void NoteResumption();
  bool IsAttemptOver(const JobFacts& job);
  void ConcludeWithoutRestarts(const JobFacts& job);
  void StopForSignal(const Host& signalled);
  void AwaitFinish(const JobFacts& job);
  void AwaitRestart(const JobFacts& job);
  void Decide();
  void AwaitLostHosts();

  void GiveUp(const std::string& reason);
  void Conclude(const char* outcome);
  void AddEvent(const char* name, std::string text, int restart_count, int incident_number);

  // Without its hosts. It has no attempt until a host has reported.
  v1::RunRecord run_;
  Hosts hosts_;
  // In the run's time.
  double now_ = 0;
  double stored_at_ = 0;
  double failed_at_ = 0;
  // Hosts that the coordinator has no record of may yet show themselves until then.
  double hold_off_until_ = 0;
  std::optional<absl::Time> advanced_;
  absl::Time wall_;
  // What the hosts' silence has gained since the last snapshot.
  double unaged_seconds_ = 0;
  // The number of the job's latest incident, as of the last snapshot.
  std::optional<int> last_incident_;
  double last_incident_at_ = 0;

  // As of the last snapshot.
  bool may_start_ = false;
  std::optional<double> held_up_seconds_;
  std::string notice_;

  std::vector<v1::RunEvent> new_events_;
  bool changed_ = false;
  // The stored record is of a run with restarts.
  bool is_stored_ = false;
};

}  // namespace hangdog::restarts

#endif  // HANGDOG_SERVER_RESTARTS_RUN_H_
