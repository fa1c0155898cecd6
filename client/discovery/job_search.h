// Finds the running jobs that `hangdog status` and `hangdog dump` are to show.
#ifndef HANGDOG_CLIENT_DISCOVERY_JOB_SEARCH_H_
#define HANGDOG_CLIENT_DISCOVERY_JOB_SEARCH_H_

#include <string>
#include <vector>

#include "client/discovery/discovery_file.h"
#include "hangdog/v1/view.pb.h"

namespace hangdog::discovery {

struct JobSearch {
  // Adds an error of the coordinator's.
  void Fail(const absl::Status& error);

  std::vector<JobLocation> jobs;
  // Why some or all cannot be shown.
  std::vector<std::string> errors;
  // Trying again will not help.
  bool refused = false;
};

// An empty job, or a pid of 0, matches any. With no address, this user's runs on this machine are
// meant.
JobSearch FindJobs(const JobLocation& wanted);

// The views of those that answer. The others add to the search's errors.
v1::JobViewList FetchJobs(JobSearch& search);

}  // namespace hangdog::discovery

#endif  // HANGDOG_CLIENT_DISCOVERY_JOB_SEARCH_H_
