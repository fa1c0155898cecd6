// The latest report of each host, and which training each rank belongs to.
#ifndef HANGDOG_SERVER_JOB_JOB_STATE_H_
#define HANGDOG_SERVER_JOB_JOB_STATE_H_

#include <map>
#include <string>
#include <vector>

#include "server/job/hosts.h"
#include "server/job/seating.h"
#include "server/job/training.h"

namespace hangdog::job {

// Not thread-safe.
class JobState {
 public:
  // Lets `seconds` go by, takes in `report` if there is one, and sorts the processes into trainings
  // again. It ignores a report that is no newer than its agent's last one.
  void Update(double seconds, const v1::WatchRequest* report);
  // Drops the hosts that have fallen silent and no longer matter. Returns their agents.
  std::vector<std::string> ForgetAbsentHosts();

  // Oldest first. Each process but the workers is in at least one.
  const std::vector<Training>& trainings() const { return trainings_; }
  // By agent.
  const std::map<std::string, Host>& hosts() const { return hosts_; }

 private:
  void SortIntoTrainings();
  std::vector<Member> ListProcesses() const;

  std::map<std::string, Host> hosts_;
  Seating seating_;
  std::vector<Training> trainings_;
};

}  // namespace hangdog::job

#endif  // HANGDOG_SERVER_JOB_JOB_STATE_H_
