#include "client/resources/host_memory.h"

#include "client/platform/memory.h"
#include "client/platform/system.h"
#include "common/text/format.h"

namespace hangdog::resources {

v1::HostMemory ReadHostMemory() {
  const platform::MemoryStats stats = platform::ReadMemoryStats();
  v1::HostMemory memory;
  const auto add = [&](v1::PoolKind kind, const platform::MemoryUse& use) {
    v1::MemoryPool* pool = memory.add_pools();
    pool->set_kind(kind);
    pool->set_used_bytes(use.used_bytes);
    pool->set_limit_bytes(use.limit_bytes);
    pool->set_swap_bytes(use.swap_bytes);
    return pool;
  };
  if (stats.ram) add(v1::POOL_KIND_RAM, *stats.ram);
  for (const platform::CgroupUse& cgroup : stats.cgroups) {
    add(v1::POOL_KIND_CGROUP, cgroup.use)->set_id(ValidUtf8(cgroup.path));
  }
  if (stats.shm) add(v1::POOL_KIND_SHM, *stats.shm);
  if (stats.commit) {
    add(v1::POOL_KIND_COMMIT, stats.commit->use)
        ->set_reachable_limit_bytes(stats.commit->reachable_limit_bytes);
  }
  if (stats.cgroup_oom_kills) memory.set_cgroup_oom_kills(*stats.cgroup_oom_kills);
  if (stats.host_oom_kills) memory.set_host_oom_kills(*stats.host_oom_kills);
  memory.set_in_container(platform::InContainer());
  return memory;
}

}  // namespace hangdog::resources
