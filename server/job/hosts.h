// The latest report of each of a job's hosts, kept up to date while it is silent.
#ifndef HANGDOG_SERVER_JOB_HOSTS_H_
#define HANGDOG_SERVER_JOB_HOSTS_H_

#include <string>

#include "hangdog/v1/coordinator.pb.h"

namespace hangdog::job {

// An agent reports five times a second. After this long, its last report proves nothing.
inline constexpr double kLostAfterSeconds = 5;

// What tells a host's agent from all others. Two may share a machine.
inline const std::string& AgentOf(const v1::WatchRequest& report) {
  return report.agent().empty() ? report.host() : report.agent();
}

struct Host {
  // Its times of past events are counted back from the present.
  v1::WatchRequest report;
  double silent_seconds = 0;

  // It is expected to answer soon.
  bool heard() const { return !report.last() && silent_seconds < kLostAfterSeconds; }
  // Lets `seconds` go by with no report.
  void Age(double seconds);
};

}  // namespace hangdog::job

#endif  // HANGDOG_SERVER_JOB_HOSTS_H_
