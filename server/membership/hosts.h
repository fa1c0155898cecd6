// The latest report of each of a job's hosts, kept up to date while it is silent.
#ifndef HANGDOG_SERVER_MEMBERSHIP_HOSTS_H_
#define HANGDOG_SERVER_MEMBERSHIP_HOSTS_H_

#include <optional>
#include <string>

#include "hangdog/v1/coordinator.pb.h"
#include "server/membership/report.h"

namespace hangdog::membership {

// An agent reports again within a second. After this long, its last report proves nothing.
inline constexpr double kLostAfterSeconds = 5;

// What tells a host's agent from all others. Two may share a machine.
inline const std::string& AgentOf(const v1::WatchRequest& report) {
  return report.agent().empty() ? report.host() : report.agent();
}

struct Host {
  // Its times of past events are counted back from the present.
  Report report;
  double silent_seconds = 0;
  // Since its report was answered, before which it cannot send the next. Absent until then.
  std::optional<double> answered_seconds_ago;
  // The job's own time, up to which it has aged.
  double aged_until = 0;

  // It is expected to answer soon.
  bool heard() const {
    return !report->last() && answered_seconds_ago.value_or(0) < kLostAfterSeconds;
  }
  void AgeUntil(double time);
};

}  // namespace hangdog::membership

#endif  // HANGDOG_SERVER_MEMBERSHIP_HOSTS_H_
