// What the coordinator has to tell the agents.
#ifndef HANGDOG_SERVER_COORDINATOR_OUTBOX_H_
#define HANGDOG_SERVER_COORDINATOR_OUTBOX_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/time/time.h"
#include "hangdog/v1/coordinator.pb.h"
#include "server/coordinator/excerpt.h"
#include "server/membership/training.h"

namespace hangdog::coordinator {

// One round of diagnosis.
struct Moment {
  int64_t look = 0;
  absl::Time monotonic;
  absl::Time wall;
};

// What an incident is about.
struct Subject {
  // As IncidentRecord.grounds.
  std::vector<std::string> grounds;
  // These are told of it, and so is any other agent that was in the job by `time`. A later one may
  // belong to the job's next run. In a large job only these are, since each of its hosts may have
  // an incident of its own.
  std::set<std::string> agents;
  absl::Time time = absl::InfiniteFuture();
};

// With the whole of its incident.
v1::IncidentUpdate UpdateOf(const v1::IncidentRecord& record);

class Outbox {
 public:
  // Returns the incident's number. That is an old one if a restored incident has the same grounds.
  int Publish(v1::Incident incident, const Moment& now, const Subject& subject = {});
  // Replaces an incident, which keeps the time of its first report.
  void Revise(int number, v1::Incident incident, const Subject& subject = {});
  void SetOutcome(int number, const std::string& outcome, bool recovered = false);
  void MarkRecovered(int number, const std::string& outcome);
  // Takes back an incident from before a restart.
  void Restore(v1::IncidentRecord record);
  const v1::IncidentRecord& record(int number) const { return incidents_.at(number).record; }
  const v1::Incident& incident(int number) const { return record(number).incident(); }
  // In order. The oldest of a job with a long past are not among them.
  std::vector<int> IncidentNumbers() const;
  // The numbers of those that are new or revised since the last call.
  std::set<int> TakeChanges() { return std::exchange(changed_, {}); }

  // Returns the id that the reply will have.
  int64_t RequestStacks(const std::string& agent, v1::StackRequest request);
  // Returns false if it has been ordered before.
  bool End(const membership::ProcessKey& process);

  // From now on the job's incidents are this agent's too.
  void Welcome(const std::string& agent, const Moment& now);
  // It may have missed an answer, so its incidents and orders are due again.
  void Repeat(const std::string& agent);
  void Forget(const std::string& agent);
  size_t agent_count() const { return pending_.size(); }
  // All that `agent`, which is on `host`, has not been told yet.
  v1::WatchResponse Take(const std::string& agent, const std::string& host);

 private:
  struct Entry {
    v1::IncidentRecord record;
    int64_t revision = 0;
    // No watch has claimed it since the restart.
    bool restored = false;
    // Of this revision, once a host of a large job has asked.
    std::optional<Excerpts> excerpts;
  };
  struct Pending {
    absl::Time welcomed;
    v1::WatchResponse orders;
    int64_t revision_told = 0;
    std::set<int64_t> ended;
  };

  void NoteRevision(int number);
  static v1::Incident CopyFor(const std::string& host, Entry& entry);

  std::map<int, Entry> incidents_;
  std::set<int> changed_;
  std::map<std::string, Pending> pending_;
  int64_t last_revision_ = 0;
  int64_t last_request_ = 0;
};

}  // namespace hangdog::coordinator

#endif  // HANGDOG_SERVER_COORDINATOR_OUTBOX_H_
