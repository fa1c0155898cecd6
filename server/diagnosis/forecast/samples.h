// What a forecast is fed with, and what it gives back.
#ifndef HANGDOG_SERVER_DIAGNOSIS_FORECAST_SAMPLES_H_
#define HANGDOG_SERVER_DIAGNOSIS_FORECAST_SAMPLES_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/time/time.h"

namespace hangdog::forecast {

struct PoolSample {
  uint64_t used_bytes = 0;
  uint64_t limit_bytes = 0;
  // For a commit limit, and only for one: what it can grow to, which may be what it is now.
  std::optional<uint64_t> reachable_limit_bytes;
};

struct ProcessSample {
  // Never reused.
  int64_t id = 0;
  // For a worker, without the pages that it still shares with its owner.
  uint64_t private_bytes = 0;
  // A DataLoader worker, and the id of the process that it serves.
  bool worker = false;
  int64_t owner_id = 0;
};

struct GrowingProcess {
  int64_t id = 0;
  uint64_t growth_bytes = 0;
};

// If use goes on growing as it has, the pool runs out soon.
struct TrendWarning {
  absl::Duration time_left;
  // The pool's use grew by `growth_bytes` in `growing_for`.
  absl::Duration growing_for;
  uint64_t growth_bytes = 0;
  // The process that grew most in that time, then those that grew at least half as much. Empty if
  // the job's processes do not explain the growth.
  std::vector<GrowingProcess> growing;
};

// The workers that are expected to start next do not fit.
struct BurstWarning {
  int workers = 0;
  uint64_t bytes_per_worker = 0;
  uint64_t headroom_bytes = 0;
  // No such burst has been seen: this is what a second loader like the first would take.
  bool assumed = false;
  // They would fit once the page file has grown, but allocations can fail while it does.
  bool fits_after_growth = false;
};

struct Forecast {
  std::optional<TrendWarning> trend;
  std::optional<BurstWarning> burst;
};

}  // namespace hangdog::forecast

#endif  // HANGDOG_SERVER_DIAGNOSIS_FORECAST_SAMPLES_H_
