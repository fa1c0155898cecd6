#ifndef HANGDOG_SERVER_DIAGNOSIS_FORECAST_BURSTS_H_
#define HANGDOG_SERVER_DIAGNOSIS_FORECAST_BURSTS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>

#include "server/diagnosis/forecast/samples.h"

namespace hangdog::forecast {

// Learns how many workers a job runs at its busiest and what they cost, and expects that again.
class BurstForecast {
 public:
  std::optional<BurstWarning> Observe(double seconds, const PoolSample& pool,
                                      std::span<const ProcessSample> processes);

 private:
  struct WorkerSet {
    int workers = 0;
    uint64_t bytes = 0;
  };
  // By owner.
  using WorkerSets = std::map<int64_t, WorkerSet>;

  static WorkerSet Total(const WorkerSets& sets);
  WorkerSets Learn(double seconds, std::span<const ProcessSample> processes);
  std::optional<BurstWarning> NextBurst(const PoolSample& pool, const WorkerSets& present) const;

  std::set<int64_t> workers_;
  std::optional<double> last_start_;
  bool some_ended_ = false;
  // Workers have started after the first set, which may have been there only to prepare the data.
  bool recurring_ = false;
  WorkerSets busiest_;
  std::optional<double> short_since_;
};

}  // namespace hangdog::forecast

#endif  // HANGDOG_SERVER_DIAGNOSIS_FORECAST_BURSTS_H_
