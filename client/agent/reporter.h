// Exchanges reports with the coordinator on a thread of its own, so that a coordinator that is slow
// or gone never keeps the agent from its rings.
#ifndef HANGDOG_CLIENT_AGENT_REPORTER_H_
#define HANGDOG_CLIENT_AGENT_REPORTER_H_

#include <cstddef>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/time/time.h"
#include "client/agent/coordinator_link.h"

namespace hangdog::agent {

// Not thread-safe.
class Reporter {
 public:
  // `notice` tells the user when the watch is lost, and when it is back.
  Reporter(std::shared_ptr<CoordinatorLink> link, std::function<void(const std::string&)> notice);
  // An exchange that is under way is left to end by itself.
  ~Reporter();
  Reporter(const Reporter&) = delete;
  Reporter& operator=(const Reporter&) = delete;

  // Not while a report is out, nor too soon after a failure.
  bool MaySend(absl::Time now) const { return !answer_.valid() && now >= retry_at_; }
  // All that is shown or saved comes of the reports, so this is where secrets are taken out.
  void Send(v1::WatchRequest report);
  // To be called at each look. The answer's incidents are only those that are news, and are
  // numbered from 1 for this run.
  std::optional<v1::WatchResponse> Receive(absl::Duration patience, absl::Time now);

  bool expects_answer() const { return answer_.valid() && !in_outage_; }
  bool connected() const { return failure_.ok() && !in_outage_; }
  // If the job has ended with the coordinator out of reach, says so without further patience.
  void Conclude();

 private:
  class Courier;
  struct Told {
    int number = 0;
    size_t digest = 0;
  };

  void DeclareOutage();
  void KeepNews(v1::WatchResponse& response);

  std::shared_ptr<Courier> courier_;
  std::function<void(const std::string&)> notice_;
  std::future<absl::StatusOr<v1::WatchResponse>> answer_;
  absl::Time retry_at_ = absl::InfinitePast();
  absl::Status failure_;
  // Less any time for which this process was stopped.
  absl::Duration unanswered_for_;
  std::optional<absl::Time> last_look_;
  bool in_outage_ = false;
  // By the coordinator's number and time. One that has lost its state uses numbers again.
  std::map<std::pair<int, std::string>, Told> told_;
};

}  // namespace hangdog::agent

#endif  // HANGDOG_CLIENT_AGENT_REPORTER_H_
