// A made-up job of any size, held at one moment, with eight ranks and GPUs to a host.
#ifndef HANGDOG_TESTS_SERVER_VIEW_BIG_JOB_H_
#define HANGDOG_TESTS_SERVER_VIEW_BIG_JOB_H_

#include <string>
#include <vector>

#include "hangdog/v1/coordinator.pb.h"
#include "hangdog/v1/view.pb.h"
#include "server/job/training.h"

namespace hangdog::sim {

class BigJob {
 public:
  // Throws std::invalid_argument unless there are two ranks or more, and `shape` is one of:
  // healthy: all work, and the odd rank comes 40 ms late to each step of 200 ms.
  // mismatch: rank 0 is in a barrier, and the others in an all_reduce.
  // deadlock: rank 0 waits in a recv from rank 1, which waits with the others in an all_reduce.
  // stuck: the odd rank is idle, and the others wait for it.
  // lost: the last host is silent, and the others wait for it.
  BigJob(std::string shape, int ranks);
  // The training points into the reports.
  BigJob(const BigJob&) = delete;
  BigJob& operator=(const BigJob&) = delete;

  int odd_rank() const { return ranks_ * 2 / 3; }
  const std::vector<v1::WatchRequest>& reports() const { return reports_; }
  job::Training& training() { return trainings_[0]; }
  v1::Process& process(int rank);

  v1::StackReply Stacks(const v1::WatchRequest& host, const v1::StackRequest& request) const;
  // Empty for a healthy job.
  v1::Incident Incident() const;
  v1::JobView View() const;

 private:
  void Describe(int rank, v1::Process& process) const;
  bool IsLost(int rank) const;

  std::string shape_;
  int ranks_;
  std::vector<v1::WatchRequest> reports_;
  std::vector<job::Training> trainings_;
};

}  // namespace hangdog::sim

#endif  // HANGDOG_TESTS_SERVER_VIEW_BIG_JOB_H_
