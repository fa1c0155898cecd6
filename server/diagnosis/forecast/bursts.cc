#include "server/diagnosis/forecast/bursts.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace hangdog::forecast {
namespace {

// Spawned workers start one after another. A longer gap than this begins a new set.
constexpr double kMaxGapInSetSeconds = 30;
// A shorter lack of room, as during a checkpoint, is likely to be over before workers start.
constexpr double kLastingSeconds = 30;

uint64_t Excess(uint64_t amount, uint64_t over) { return amount - std::min(amount, over); }

}  // namespace

BurstForecast::WorkerSet BurstForecast::Total(const WorkerSets& sets) {
  WorkerSet total;
  for (const auto& [owner, set] : sets) {
    total.workers += set.workers;
    total.bytes += set.bytes;
  }
  return total;
}

BurstForecast::WorkerSets BurstForecast::Learn(double seconds,
                                               std::span<const ProcessSample> processes) {
  WorkerSets present;
  std::set<int64_t> workers;
  std::set<int64_t> owners;
  for (const ProcessSample& process : processes) {
    (process.worker ? workers : owners).insert(process.id);
    if (!process.worker) continue;
    ++present[process.owner_id].workers;
    present[process.owner_id].bytes += process.private_bytes;
  }
  some_ended_ = some_ended_ || !std::ranges::includes(workers, workers_);
  if (!std::ranges::includes(workers_, workers)) {
    const bool after_gap = seconds - last_start_.value_or(seconds) > kMaxGapInSetSeconds;
    recurring_ = recurring_ || some_ended_ || after_gap;
    last_start_ = seconds;
  }
  workers_ = std::move(workers);

  std::erase_if(busiest_, [&](const auto& set) { return !owners.contains(set.first); });
  const WorkerSet now = Total(present);
  const WorkerSet most = Total(busiest_);
  if (recurring_ && std::tie(now.workers, now.bytes) > std::tie(most.workers, most.bytes)) {
    busiest_ = present;
  }
  return present;
}

std::optional<BurstWarning> BurstForecast::NextBurst(const PoolSample& pool,
                                                     const WorkerSets& present) const {
  // Against a commit limit each worker costs gigabytes, so the first evaluation is often the
  // fatal one, and there is no waiting to see one.
  const bool assumed = !recurring_ && pool.reachable_limit_bytes.has_value();
  const WorkerSets& expected = assumed ? present : busiest_;
  const WorkerSet total = Total(expected);
  const WorkerSet running = assumed ? WorkerSet{} : Total(present);
  const int workers = total.workers - running.workers;
  if (workers <= 0) return std::nullopt;

  const uint64_t needed = Excess(total.bytes, running.bytes);
  const uint64_t reachable = std::max(pool.reachable_limit_bytes.value_or(0), pool.limit_bytes);
  const uint64_t headroom = Excess(assumed ? reachable : pool.limit_bytes, pool.used_bytes);
  if (needed <= headroom) return std::nullopt;

  return BurstWarning{.workers = workers,
                      .bytes_per_worker = needed / workers,
                      .headroom_bytes = headroom,
                      .assumed = assumed,
                      .fits_after_growth = needed <= Excess(reachable, pool.used_bytes)};
}

std::optional<BurstWarning> BurstForecast::Observe(double seconds, const PoolSample& pool,
                                                   std::span<const ProcessSample> processes) {
  const std::optional<BurstWarning> burst = NextBurst(pool, Learn(seconds, processes));
  if (!burst) {
    short_since_.reset();
    return std::nullopt;
  }
  if (!short_since_) short_since_ = seconds;
  return seconds - *short_since_ >= kLastingSeconds ? burst : std::nullopt;
}

}  // namespace hangdog::forecast
