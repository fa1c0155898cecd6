#include "server/wording/memory_warning.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "common/base/sort_unique.h"
#include "common/text/format.h"
#include "common/text/memory_pools.h"
#include "proto/util/process.h"
#include "proto/util/vocabulary.h"
#include "server/wording/outcomes.h"

namespace hangdog::wording {
namespace {

const v1::Process& ProcessWithId(const v1::WatchRequest& host, int64_t id) {
  const auto found = std::ranges::find(host.processes(), id, &v1::Process::id);
  return found == host.processes().end() ? v1::Process::default_instance() : *found;
}

int RankServedBy(const v1::WatchRequest& host, const v1::Process& process) {
  const v1::Process& owner = process.worker() ? ProcessWithId(host, process.owner_id()) : process;
  return owner.memberships().empty() ? kNoRank : LatestMembership(owner).rank();
}

std::string ConsumerName(const v1::WatchRequest& host, const v1::Process& process) {
  const int rank = RankServedBy(host, process);
  const std::string owner = rank == kNoRank ? "the program" : absl::StrCat("rank ", rank);
  return absl::StrCat(process.worker() ? "a DataLoader worker of " : "", owner, " (pid ",
                      process.pid(), ")");
}

v1::Incident DescribeTrend(const v1::WatchRequest& host, const v1::MemoryPool& pool,
                           const forecast::TrendWarning& trend) {
  v1::Incident incident =
      NewIncident(PoolIncidentKind(pool), severity::kWarning,
                  absl::StrCat("at this rate ", PoolText(pool, host.memory().in_container()),
                               " will be used up in about ",
                               SecondsText(absl::ToDoubleSeconds(trend.time_left))));
  const std::string period = SecondsText(absl::ToDoubleSeconds(trend.growing_for));
  std::vector<int> ranks;
  for (const auto& [id, bytes] : trend.growing) {
    const v1::Process& process = ProcessWithId(host, id);
    if (incident.evidence_size() < 3) {
      incident.add_evidence(absl::StrCat(Capitalized(ConsumerName(host, process)), " grew by ",
                                         BytesText(bytes), " in ", period, "."));
    }
    if (RankServedBy(host, process) != kNoRank) ranks.push_back(RankServedBy(host, process));
  }
  SortUnique(ranks);
  incident.mutable_culprit_ranks()->Add(ranks.begin(), ranks.end());
  incident.add_evidence(absl::StrCat("Use rose by ", BytesText(trend.growth_bytes), " in ", period,
                                     ", to ", BytesText(pool.used_bytes()), " of ",
                                     BytesText(pool.limit_bytes()), "."));
  incident.add_advice(
      "Look for something that grows, such as a list that keeps loss instead of loss.item(), or a "
      "cache with no bound.");
  return incident;
}

v1::Incident DescribeBurst(const v1::WatchRequest& host, const v1::MemoryPool& pool,
                           const forecast::BurstWarning& burst) {
  v1::Incident incident =
      NewIncident(PoolIncidentKind(pool), severity::kWarning,
                  absl::StrCat(burst.assumed ? "a second DataLoader's " : "the next ",
                               CountText(burst.workers, "worker"), " may not fit in ",
                               PoolText(pool, host.memory().in_container())));
  incident.add_evidence(absl::StrCat("Each takes about ", BytesText(burst.bytes_per_worker),
                                     ", and ", BytesText(burst.headroom_bytes), " is free."));
  if (burst.fits_after_growth) {
    incident.add_evidence("The page file can grow enough, but allocations may fail while it does.");
  }
  const uint64_t fit = burst.headroom_bytes / std::max<uint64_t>(1, burst.bytes_per_worker);
  incident.add_advice(absl::StrCat("Lower num_workers: there is room for ", fit, " more in all."));
  return incident;
}

}  // namespace

v1::Incident DescribeForecast(const v1::WatchRequest& host, const v1::MemoryPool& pool,
                              const forecast::Forecast& forecast, bool name_host) {
  v1::Incident incident = forecast.trend ? DescribeTrend(host, pool, *forecast.trend)
                                         : DescribeBurst(host, pool, *forecast.burst);
  incident.add_advice(PoolAdvice(pool, host.memory().in_container()));
  if (name_host) incident.add_evidence("This is on host " + host.host() + ".");
  incident.set_likely(true);
  incident.set_outcome(kLeftRunning);
  return incident;
}

}  // namespace hangdog::wording
