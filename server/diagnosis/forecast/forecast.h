// Says ahead of time that a pool of memory will run out. No clock and no OS call is inside.
#ifndef HANGDOG_SERVER_DIAGNOSIS_FORECAST_FORECAST_H_
#define HANGDOG_SERVER_DIAGNOSIS_FORECAST_FORECAST_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "absl/time/time.h"
#include "server/diagnosis/forecast/bursts.h"
#include "server/diagnosis/forecast/samples.h"
#include "server/diagnosis/forecast/trend.h"

namespace hangdog::forecast {

// One for each pool. Only use above the highest seen so far counts as growth, so begin a new
// forecast when a job is restarted. Not thread-safe.
class PoolForecast {
 public:
  // Takes a sample, ideally once a second or more often, and returns the warnings that stand now.
  // A trend warning stands until the pool has outlasted it well. `processes` are all the job's
  // living processes, or none for a pool that their private memory does not count against.
  Forecast Observe(absl::Time now, const PoolSample& pool,
                   std::span<const ProcessSample> processes);

  // Never more than 512 for the pool and for each living process.
  size_t stored_points() const;

 private:
  void RecordProcesses(double seconds, std::span<const ProcessSample> processes);
  std::vector<GrowingProcess> FindGrowing(double seconds, const Growth& growth) const;

  std::optional<absl::Time> start_;
  History peaks_;
  std::map<int64_t, History> processes_;
  std::optional<TrendWarning> trend_;
  double trend_limit_ = 0;
  double trend_until_ = 0;
  BurstForecast bursts_;
};

}  // namespace hangdog::forecast

#endif  // HANGDOG_SERVER_DIAGNOSIS_FORECAST_FORECAST_H_
