// Where the ranks run, and how full the memory is there.
#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/status/parts.h"
#include "server/status/rank_ranges.h"

namespace hangdog::status {
namespace {

constexpr int kMostGaugesOfKind = 8;

// Ordered by first rank.
class Placer {
 public:
  void Add(const std::string& name, bool lost, int rank) {
    const auto [entry, is_new] = positions_.try_emplace({name, lost}, places_.size());
    if (is_new) places_.push_back({name, lost});
    places_[entry->second].ranks.push_back(rank);
  }

  void WriteTo(google::protobuf::RepeatedPtrField<v1::Placement>& placements) const {
    for (const Place& place : places_) {
      v1::Placement& placement = *placements.Add();
      placement.set_name(place.name);
      placement.set_lost(place.lost);
      placement.set_ranks(ToRanges(place.ranks));
    }
  }

 private:
  struct Place {
    std::string name;
    bool lost = false;
    std::vector<int> ranks;
  };

  std::map<std::pair<std::string, bool>, size_t> positions_;
  std::vector<Place> places_;
};

// Empty if the process uses none, or it is not known which.
std::string GpuText(const v1::DeviceContext& use) {
  const auto& visible = use.gpus().visible();
  if (!use.has_ordinal() && visible.size() != 1) return "";
  if (use.ordinal() < 0 || use.ordinal() >= visible.size()) return absl::StrCat(use.ordinal());
  // Where each rank sees only its own GPU, all have the ordinal 0.
  const std::string& chosen = use.gpus().cuda_visible_devices();
  const bool by_variable = visible.size() == 1 && !chosen.empty() && chosen.size() <= 2;
  return absl::StrCat(by_variable ? chosen : absl::StrCat(use.ordinal()), ": ",
                      visible[use.ordinal()].name());
}

const char* KindText(const v1::MemoryPool& pool) {
  switch (pool.kind()) {
    case v1::POOL_KIND_CGROUP:
      return "container limit";
    case v1::POOL_KIND_SHM:
      return "shared memory";
    case v1::POOL_KIND_COMMIT:
      return "commit limit";
    case v1::POOL_KIND_GPU:
      return "GPU";
    default:
      return "RAM";
  }
}

std::string PoolName(const v1::MemoryPool& pool) {
  // "GPU-8932f937"
  constexpr size_t kShortUuid = 12;
  if (pool.kind() == v1::POOL_KIND_GPU) {
    return absl::StrCat(pool.device_name(), " (", pool.id().substr(0, kShortUuid), ")");
  }
  return pool.kind() == v1::POOL_KIND_CGROUP ? pool.id() : "";
}

}  // namespace

void AddPlacements(const std::vector<Standing>& standings, v1::Picture& picture) {
  Placer hosts;
  Placer gpus;
  for (const Standing& standing : standings) {
    if (standing.member == nullptr) continue;
    hosts.Add(standing.member->host->host(), standing.member->lost(), standing.rank);
    const std::string gpu = GpuText(standing.member->process->gpu_use());
    if (!gpu.empty()) gpus.Add(gpu, false, standing.rank);
  }
  hosts.WriteTo(*picture.mutable_hosts());
  gpus.WriteTo(*picture.mutable_gpus());
}

void AddMemory(const std::vector<const v1::WatchRequest*>& hosts, v1::Picture& picture) {
  using Gauge = std::pair<const v1::WatchRequest*, const v1::MemoryPool*>;
  // Two agents on one host report the same pools.
  std::map<std::string, Gauge> distinct;
  for (const v1::WatchRequest* host : hosts) {
    for (const v1::MemoryPool& pool : host->memory().pools()) {
      if (pool.limit_bytes() == 0) continue;
      distinct[absl::StrCat(host->host(), "\n", pool.kind(), pool.id())] = {host, &pool};
    }
  }
  std::vector<Gauge> gauges;
  gauges.reserve(distinct.size());
  for (const auto& [key, gauge] : distinct) gauges.push_back(gauge);
  // In whole percent, so that gauges that are about as full keep their order.
  std::ranges::stable_sort(gauges, std::ranges::greater(), [](const Gauge& gauge) {
    return 100 * gauge.second->used_bytes() / gauge.second->limit_bytes();
  });
  // By kind, since GPUs are many and always full.
  std::map<int, int> shown;
  for (const auto& [host, pool] : gauges) {
    if (++shown[pool->kind()] > kMostGaugesOfKind) continue;
    v1::MemoryGauge& gauge = *picture.add_memory();
    gauge.set_host(host->host());
    gauge.set_kind(KindText(*pool));
    gauge.set_name(PoolName(*pool));
    gauge.set_used_bytes(static_cast<double>(pool->used_bytes()));
    gauge.set_limit_bytes(static_cast<double>(pool->limit_bytes()));
  }
  picture.set_memory_left_out(static_cast<int>(gauges.size()) - picture.memory_size());
}

}  // namespace hangdog::status
