// The latest report of each host, and which training each rank belongs to.
#ifndef HANGDOG_SERVER_MEMBERSHIP_JOB_STATE_H_
#define HANGDOG_SERVER_MEMBERSHIP_JOB_STATE_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "server/membership/hosts.h"
#include "server/membership/seating.h"
#include "server/membership/training.h"

namespace hangdog::membership {

// Not thread-safe. Taking a report costs no more in a large job than in a small one, since the work
// on the whole job is left until its trainings are asked for.
class JobState {
 public:
  // Lets `seconds` go by.
  void Pass(double seconds);
  // Ignores a report that is no newer than its agent's last one.
  const Host& Take(Report report);
  // Every report so far has its answer, so the hosts' silence counts from now.
  void NoteAnswers();
  // Drops the hosts that have fallen silent and no longer matter. Returns their agents.
  std::vector<std::string> ForgetAbsentHosts();

  // Oldest first. Each process but the workers is in at least one.
  const std::vector<Training>& Trainings();
  // By agent. They are as old as at the last call of Trainings.
  const std::map<std::string, Host>& hosts() const { return hosts_; }

 private:
  std::vector<Member> ListProcesses() const;

  // In seconds from the start.
  double time_ = 0;
  std::map<std::string, Host> hosts_;
  Seating seating_;
  // Absent once anything has changed.
  std::optional<std::vector<Training>> trainings_;
};

}  // namespace hangdog::membership

#endif  // HANGDOG_SERVER_MEMBERSHIP_JOB_STATE_H_
