// Sends one report at a time, retries after a failure, and tells the user of an outage.
#ifndef HANGDOG_CLIENT_AGENT_REPORTER_H_
#define HANGDOG_CLIENT_AGENT_REPORTER_H_

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "client/agent/coordinator_link.h"

namespace hangdog::agent {

// Not thread-safe.
class Reporter {
 public:
  // `notice` tells the user when the watch is lost, and when it is back.
  Reporter(CoordinatorLink& link, std::function<void(const std::string&)> notice)
      : link_(link), notice_(std::move(notice)) {}

  // Not while a report is out, nor too soon after a failure.
  bool MaySend(absl::Time now) const { return !sent_ && now >= retry_at_; }
  void Send(v1::WatchRequest report);
  // To be called at each poll. The answer's incidents are only those that are new or changed, and
  // are numbered from 1 for this run.
  std::optional<v1::WatchResponse> Receive(absl::Duration timeout, absl::Time now);

  bool expects_answer() const { return sent_ && !in_outage_; }
  bool connected() const { return failure_.ok() && !in_outage_; }
  // If the job has ended with the coordinator out of reach, says so at once.
  void Conclude();

 private:
  struct Told {
    int number = 0;
    size_t digest = 0;
  };

  void DeclareOutage();
  void DropKnownIncidents(v1::WatchResponse& response);

  CoordinatorLink& link_;
  std::function<void(const std::string&)> notice_;
  // A report has been sent, and not answered yet.
  bool sent_ = false;
  absl::Time retry_at_ = absl::InfinitePast();
  absl::Status failure_;
  // Less any time for which this process was stopped.
  absl::Duration unanswered_for_;
  std::optional<absl::Time> last_poll_;
  bool in_outage_ = false;
  // By the coordinator's number and time. One that has lost its state uses numbers again.
  std::map<std::pair<int, std::string>, Told> told_;
};

}  // namespace hangdog::agent

#endif  // HANGDOG_CLIENT_AGENT_REPORTER_H_
