// A job's reported incidents, and which agents have yet to be told of them.
#ifndef HANGDOG_SERVER_COORDINATOR_INCIDENT_HISTORY_H_
#define HANGDOG_SERVER_COORDINATOR_INCIDENT_HISTORY_H_

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/time/time.h"
#include "hangdog/v1/coordinator.pb.h"

namespace hangdog::coordinator {

struct Timestamp {
  // The number of the job's latest snapshot.
  int64_t snapshot = 0;
  absl::Time monotonic;
  // Only for the dates of incidents.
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

class Excerpts;

class IncidentHistory {
 public:
  // Returns the incident's number. That is an old one if a restored incident has the same grounds.
  int Publish(v1::Incident incident, const Timestamp& now, const Subject& subject);
  // Replaces an incident, which keeps the time of its first report.
  void Revise(int number, v1::Incident incident, const Subject& subject);
  void SetOutcome(int number, const std::string& outcome, bool recovered = false);
  // Takes back an incident from before a restart.
  void Restore(v1::IncidentRecord record);

  const v1::IncidentRecord& record(int number) const { return entries_.at(number).record; }
  const v1::Incident& at(int number) const { return record(number).incident(); }
  // By number. The oldest of a job with a long past are not among them.
  std::map<int, const v1::Incident*> List() const;
  // The numbers of those that are new or revised since the last call.
  std::set<int> TakeChanges() { return std::exchange(changed_, {}); }

  // From `now` on, the job's incidents are this agent's too.
  void Subscribe(const std::string& agent, absl::Time now) { subscribers_.insert({agent, {now}}); }
  void Unsubscribe(const std::string& agent) { subscribers_.erase(agent); }
  size_t subscriber_count() const { return subscribers_.size(); }
  // Makes all its incidents due again.
  void Resend(const std::string& agent);
  // Adds all that `agent`, which is on `host`, has not been told yet.
  void AddUpdates(const std::string& agent, const std::string& host, v1::WatchResponse& response);

 private:
  struct Entry {
    v1::IncidentRecord record;
    int64_t revision = 0;
    // No watch has claimed it since the restart.
    bool restored = false;
    // Of this revision, once a host of a large job has asked.
    std::shared_ptr<const Excerpts> excerpts;
  };
  struct Subscriber {
    absl::Time since;
    int64_t revision_sent = 0;
  };

  void NoteRevision(int number);

  std::map<int, Entry> entries_;
  std::set<int> changed_;
  std::map<std::string, Subscriber> subscribers_;
  int64_t last_revision_ = 0;
};

}  // namespace hangdog::coordinator

#endif  // HANGDOG_SERVER_COORDINATOR_INCIDENT_HISTORY_H_
