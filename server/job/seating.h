// Which training each rank belongs to. A rank stays in the one that it was first put in, though
// others come and go.
#ifndef HANGDOG_SERVER_JOB_SEATING_H_
#define HANGDOG_SERVER_JOB_SEATING_H_

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "server/job/training.h"

namespace hangdog::job {

class Seating {
 public:
  // Lets `seconds` go by.
  void Age(double seconds);
  // `processes` are all the job's, less the workers. Gives trainings of members only, oldest first.
  std::vector<Training> Seat(const std::vector<Member>& processes);

 private:
  // A process, and the number of one of its memberships.
  using Ticket = std::pair<ProcessKey, int>;

  std::map<Ticket, int64_t> seats_;
  // By the training's number.
  std::map<int64_t, double> met_seconds_ago_;
  int64_t last_training_ = 0;
};

}  // namespace hangdog::job

#endif  // HANGDOG_SERVER_JOB_SEATING_H_
