// Where the ranks run, and how full the memory is there.
#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/status/overview_parts.h"

namespace hangdog::status {
namespace {

constexpr int kMaxGaugesOfKind = 8;

// A host's or a GPU's name, and whether it is lost.
using Place = std::pair<std::string, bool>;

// `place_of` gives a member's place, if it has one.
template <typename PlaceOf>
void AddPlaces(const std::vector<RankStatus>& statuses, PlaceOf place_of,
               google::protobuf::RepeatedPtrField<v1::Placement>& placements) {
  const auto key = [&](const RankStatus& one) {
    return one.member == nullptr ? std::nullopt : place_of(*one.member);
  };
  for (const std::vector<const RankStatus*>& set : GroupBy(statuses, key)) {
    const std::optional<Place> place = key(*set.front());
    if (!place) continue;
    v1::Placement& placement = *placements.Add();
    placement.set_name(place->first);
    placement.set_lost(place->second);
    placement.set_ranks(RangesOf(set));
  }
}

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

void AddPlacements(const std::vector<RankStatus>& statuses, v1::Overview& overview) {
  const auto host_of = [](const membership::Member& member) {
    return std::optional(Place(member.host->host(), member.lost()));
  };
  const auto gpu_of = [](const membership::Member& member) {
    const std::string name = GpuText(member.process->gpu_use());
    return name.empty() ? std::nullopt : std::optional(Place(name, false));
  };
  AddPlaces(statuses, host_of, *overview.mutable_hosts());
  AddPlaces(statuses, gpu_of, *overview.mutable_gpus());
}

void AddMemory(const std::vector<const v1::WatchRequest*>& hosts, v1::Overview& overview) {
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
    if (++shown[pool->kind()] > kMaxGaugesOfKind) continue;
    v1::MemoryGauge& gauge = *overview.add_memory();
    gauge.set_host(host->host());
    gauge.set_kind(KindText(*pool));
    gauge.set_name(PoolName(*pool));
    gauge.set_used_bytes(static_cast<double>(pool->used_bytes()));
    gauge.set_limit_bytes(static_cast<double>(pool->limit_bytes()));
  }
  overview.set_memory_left_out(static_cast<int>(gauges.size()) - overview.memory_size());
}

}  // namespace hangdog::status
