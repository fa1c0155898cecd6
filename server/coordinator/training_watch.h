// Turns the findings about one training, snapshot after snapshot, into incidents: one for each
// fault. It raises the events of incident_state.h, and does what the transitions call for.
#ifndef HANGDOG_SERVER_COORDINATOR_TRAINING_WATCH_H_
#define HANGDOG_SERVER_COORDINATOR_TRAINING_WATCH_H_

#include <cstdint>
#include <list>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "server/coordinator/incident_state.h"
#include "server/coordinator/mismatch_search.h"
#include "server/coordinator/pending_finding.h"
#include "server/coordinator/signal_tracker.h"
#include "server/wording/outcomes.h"

namespace hangdog::coordinator {

// What the watches of all of a job's trainings share.
struct JobContext {
  diagnosis::Options options;
  IncidentHistory history;
  OrderQueue orders;
  // Until the first finding or signal there is nothing to recover from, so a healthy job is spared
  // the work of following its progress.
  bool tracks_progress = false;
};

class TrainingWatch {
 public:
  // `job` must outlive the watch.
  explicit TrainingWatch(JobContext& job) : job_(job) {}

  // To be called for each snapshot.
  void Update(const membership::Training& training, const Timestamp& now);
  void AddStacks(const std::string& agent, const v1::StackReply& reply);
  bool verdict_pending();

 private:
  struct Incident {
    IncidentState state = IncidentState::kPending;
    // Only until it is confirmed.
    std::optional<PendingFinding> pending{std::in_place};

    // In the job's history.
    int number = 0;
    // As in the finding that was reported.
    std::string fault;
    std::vector<diagnosis::WaitKey> waits;
    bool permanent = false;
    absl::Time began;
    absl::Time reported;
    // The sites of a warning's waits, by SiteKey.
    std::set<std::string> sites;
    // Since the verdict, a rank has been seen to outlive the failure of a call.
    bool was_caught = false;
  };

  // These give null if there is none.
  Incident* Find(IncidentState state);
  Incident* FindVerdict();
  Incident& FindOrAdd(IncidentState state);
  void Raise(IncidentEvent event);

  bool IsLostHost(const Incident& incident) const;
  bool IsWorthReporting(const diagnosis::Finding& finding, const Timestamp& now);
  void CheckWarning(const membership::Training& training,
                    const std::optional<diagnosis::Finding>& finding, const Timestamp& now);
  void ReportFinding(const membership::Training& training, const diagnosis::Finding& finding,
                     const Timestamp& now);
  void ReportCorruption(const membership::Training& training, const diagnosis::Finding& finding,
                        const Timestamp& now);
  void CheckVerdict(const membership::Training& training, const diagnosis::Finding* reported,
                    bool made_calls, const Timestamp& now);
  void EndProcesses(const membership::Training& training, const diagnosis::Finding* reported,
                    diagnosis::UserSignals signals, const Timestamp& now);

  JobContext& job_;
  // All but the closed ones.
  std::list<Incident> incidents_;
  SignalTracker signals_;
  MismatchSearch search_;
  int64_t calls_ = 0;
  bool exit_may_matter_ = false;
  // What has been ordered to end so far, for whichever incident.
  wording::EndedProcesses ended_;
  // Not only those that had crashed.
  bool ended_all_ranks_ = false;
};

}  // namespace hangdog::coordinator

#endif  // HANGDOG_SERVER_COORDINATOR_TRAINING_WATCH_H_
