// Warns before a host's memory runs out.
#ifndef HANGDOG_SERVER_COORDINATOR_MEMORY_WATCH_H_
#define HANGDOG_SERVER_COORDINATOR_MEMORY_WATCH_H_

#include <map>
#include <optional>
#include <string>
#include <utility>

#include "server/coordinator/incident_history.h"
#include "server/diagnosis/forecast/forecast.h"

namespace hangdog::coordinator {

// One for each host.
class MemoryWatch {
 public:
  void Update(const v1::WatchRequest& host, const Timestamp& now, IncidentHistory& history);

 private:
  struct Pool {
    forecast::PoolForecast forecast;
    // Of the warning that is in force.
    std::optional<int> number;
  };

  // By kind and id.
  std::map<std::pair<int, std::string>, Pool> pools_;
};

}  // namespace hangdog::coordinator

#endif  // HANGDOG_SERVER_COORDINATOR_MEMORY_WATCH_H_
