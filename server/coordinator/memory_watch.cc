#include "server/coordinator/memory_watch.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/base/sort_unique.h"
#include "common/text/resource_words.h"
#include "common/text/words.h"
#include "proto/util/process.h"
#include "server/status/overview.h"

namespace hangdog::coordinator {
namespace {

const v1::Process& ProcessOf(const v1::WatchRequest& host, int64_t id) {
  const auto found = std::ranges::find(host.processes(), id, &v1::Process::id);
  return found == host.processes().end() ? v1::Process::default_instance() : *found;
}

int RankOf(const v1::WatchRequest& host, const v1::Process& process) {
  const v1::Process& owner = process.worker() ? ProcessOf(host, process.owner_id()) : process;
  return owner.memberships().empty() ? kNoRank : LatestMembership(owner).rank();
}

std::string NameOf(const v1::WatchRequest& host, const v1::Process& process) {
  const int rank = RankOf(host, process);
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
    const v1::Process& process = ProcessOf(host, id);
    if (incident.evidence_size() < 3) {
      incident.add_evidence(absl::StrCat(Capitalized(NameOf(host, process)), " grew by ",
                                         BytesText(bytes), " in ", period, "."));
    }
    if (RankOf(host, process) != kNoRank) ranks.push_back(RankOf(host, process));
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

void MemoryWatch::Look(const v1::WatchRequest& host, const Moment& now, Outbox& outbox) {
  // What a death frees is no recovery, and a restarted job's growth is new growth.
  if (std::ranges::any_of(host.processes(), HasJustDied)) pools_.clear();
  for (const v1::MemoryPool& pool : host.memory().pools()) {
    Pool& watched = pools_[{pool.kind(), pool.id()}];
    forecast::PoolSample sample{.used_bytes = pool.used_bytes(), .limit_bytes = pool.limit_bytes()};
    if (pool.kind() == v1::POOL_KIND_COMMIT) {
      sample.reachable_limit_bytes = std::max(pool.reachable_limit_bytes(), pool.limit_bytes());
    }
    const auto [trend, burst] =
        watched.forecast.Observe(now.monotonic, sample, Consumers(host, pool));
    if ((trend || burst) && !watched.number) {
      v1::Incident incident =
          trend ? DescribeTrend(host, pool, *trend) : DescribeBurst(host, pool, *burst);
      incident.add_advice(PoolAdvice(pool, host.memory().in_container()));
      if (outbox.agent_count() > 1) incident.add_evidence("This is on host " + host.host() + ".");
      *incident.mutable_picture() = status::MemoryOverview(host);
      incident.set_likely(true);
      incident.set_outcome("the job is left running");
      watched.number =
          outbox.Publish(std::move(incident), now,
                         {.grounds = {absl::StrCat(membership::AgentOf(host), " pool ",
                                                   static_cast<int>(pool.kind()), pool.id())},
                          .agents = {membership::AgentOf(host)}});
    } else if (!trend && !burst && watched.number) {
      outbox.MarkRecovered(*std::exchange(watched.number, std::nullopt), "the memory has sufficed");
    }
  }
}

}  // namespace hangdog::coordinator
