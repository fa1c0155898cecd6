#include "server/diagnosis/forecast/forecast.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

namespace hangdog::forecast {
namespace {

// Below this share of the pool's growth, the cause lies outside the job's processes.
constexpr double kMinExplainedShare = 0.25;
// A smaller change in a process's size is not kept, so a steady job of any size stores little.
constexpr double kNoise = 0.005;

// How long a warning stands with no new peak to renew it.
double ValiditySeconds(const Growth& growth) {
  constexpr double kMinSeconds = 10;
  return std::max({kMinSeconds, 2 * growth.seconds_left, 3 * growth.pause});
}

}  // namespace

Forecast PoolForecast::Observe(absl::Time now, const PoolSample& pool,
                               std::span<const ProcessSample> processes) {
  if (pool.limit_bytes == 0) return {};
  if (!start_) start_ = now;
  const double seconds = absl::ToDoubleSeconds(now - *start_);
  RecordProcesses(seconds, processes);

  // A page file keeps up with gradual growth, so a trend runs against the reachable limit.
  const auto limit =
      static_cast<double>(std::max(pool.reachable_limit_bytes.value_or(0), pool.limit_bytes));
  constexpr double kRaisedLimit = 1.05;
  if (seconds > trend_until_ || limit > trend_limit_ * kRaisedLimit) trend_.reset();

  const auto used = static_cast<double>(pool.used_bytes);
  if (peaks_.points().empty() || used > peaks_.points().back().bytes) {
    peaks_.Add(seconds, used);
    if (const std::optional<Growth> growth = FindAlarmingGrowth(peaks_, limit)) {
      trend_ = TrendWarning{.time_left = absl::Seconds(growth->seconds_left),
                            .growing_for = absl::Seconds(growth->seconds),
                            .growth_bytes = static_cast<uint64_t>(growth->bytes),
                            .growing = FindGrowing(seconds, *growth)};
      trend_limit_ = limit;
      trend_until_ = seconds + ValiditySeconds(*growth);
    }
  }
  return {.trend = trend_, .burst = bursts_.Observe(seconds, pool, processes)};
}

size_t PoolForecast::stored_points() const {
  size_t count = peaks_.points().size();
  for (const auto& [id, history] : processes_) count += history.points().size();
  return count;
}

void PoolForecast::RecordProcesses(double seconds, std::span<const ProcessSample> processes) {
  std::map<int64_t, History> living;
  for (const ProcessSample& process : processes) {
    living.insert(processes_.extract(process.id));
    History& history = living[process.id];
    const auto bytes = static_cast<double>(process.private_bytes);
    if (history.points().empty() ||
        std::abs(bytes - history.points().back().bytes) > kNoise * bytes) {
      history.Add(seconds, bytes);
    }
  }
  processes_ = std::move(living);
}

std::vector<GrowingProcess> PoolForecast::FindGrowing(double seconds, const Growth& growth) const {
  std::vector<GrowingProcess> growing;
  double explained = 0;
  for (const auto& [id, history] : processes_) {
    const double bytes = history.At(seconds) - history.At(seconds - growth.seconds);
    if (bytes <= 0) continue;
    explained += bytes;
    growing.push_back({.id = id, .growth_bytes = static_cast<uint64_t>(bytes)});
  }
  if (explained < growth.bytes * kMinExplainedShare) return {};
  std::ranges::stable_sort(growing, std::greater(), &GrowingProcess::growth_bytes);
  const uint64_t least = growing.front().growth_bytes / 2;
  std::erase_if(growing, [&](const GrowingProcess& one) { return one.growth_bytes < least; });
  return growing;
}

}  // namespace hangdog::forecast
