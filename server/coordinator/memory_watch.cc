#include "server/coordinator/memory_watch.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "server/status/overview.h"
#include "server/wording/memory_warning.h"
#include "server/wording/outcomes.h"

namespace hangdog::coordinator {
namespace {

std::vector<forecast::ProcessSample> Consumers(const v1::WatchRequest& host,
                                               const v1::MemoryPool& pool) {
  std::vector<forecast::ProcessSample> samples;
  if (pool.kind() == v1::POOL_KIND_SHM || pool.kind() == v1::POOL_KIND_GPU) return samples;
  for (const v1::Process& process : host.processes()) {
    if (process.has_exit()) continue;
    samples.push_back(
        {process.id(), process.private_bytes(), process.worker(), process.owner_id()});
  }
  return samples;
}

bool HasJustDied(const v1::Process& process) {
  const bool failed = process.ending().has_exception() || !process.exit().signal().empty();
  return failed && !process.worker() && process.has_exit() && process.exit().seconds_ago() < 1;
}

}  // namespace

void MemoryWatch::Update(const v1::WatchRequest& host, const Timestamp& now,
                         IncidentHistory& history) {
  // What a death frees is no recovery, and a restarted job's growth is new growth.
  if (std::ranges::any_of(host.processes(), HasJustDied)) pools_.clear();
  for (const v1::MemoryPool& pool : host.memory().pools()) {
    Pool& watched = pools_[{pool.kind(), pool.id()}];
    forecast::PoolSample sample{.used_bytes = pool.used_bytes(), .limit_bytes = pool.limit_bytes()};
    if (pool.kind() == v1::POOL_KIND_COMMIT) {
      sample.reachable_limit_bytes = std::max(pool.reachable_limit_bytes(), pool.limit_bytes());
    }
    const forecast::Forecast forecast =
        watched.forecast.Observe(now.monotonic, sample, Consumers(host, pool));
    const bool warns = forecast.trend || forecast.burst;
    if (warns && !watched.number) {
      v1::Incident incident =
          wording::DescribeForecast(host, pool, forecast, history.subscriber_count() > 1);
      *incident.mutable_picture() = status::MemoryOverview(host);
      const std::string& agent = membership::AgentOf(host);
      const std::string grounds = absl::StrCat(agent, " pool ", int{pool.kind()}, pool.id());
      watched.number = history.Publish(std::move(incident), now, {{grounds}, {agent}});
    } else if (!warns && watched.number) {
      history.SetOutcome(*watched.number, wording::kMemorySufficed, /*recovered=*/true);
      watched.number.reset();
    }
  }
}

}  // namespace hangdog::coordinator
