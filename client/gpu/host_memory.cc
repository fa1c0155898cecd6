#include "client/gpu/host_memory.h"

#include "client/platform/memory.h"
#include "client/platform/system.h"
#include "common/text/words.h"

namespace hangdog::doctor {

v1::HostMemory ReadHostMemory() {
  const platform::MemoryFigures figures = platform::ReadMemoryFigures();
  v1::HostMemory memory;
  const auto add = [&](v1::PoolKind kind, const platform::MemoryUse& use) {
    v1::MemoryPool* pool = memory.add_pools();
    pool->set_kind(kind);
    pool->set_used_bytes(use.used_bytes);
    pool->set_limit_bytes(use.limit_bytes);
    pool->set_swap_bytes(use.swap_bytes);
    return pool;
  };
  if (figures.ram) add(v1::POOL_KIND_RAM, *figures.ram);
  for (const platform::CgroupUse& cgroup : figures.cgroups) {
    add(v1::POOL_KIND_CGROUP, cgroup.use)->set_id(ValidUtf8(cgroup.path));
  }
  if (figures.shm) add(v1::POOL_KIND_SHM, *figures.shm);
  if (figures.commit) {
    add(v1::POOL_KIND_COMMIT, figures.commit->use)
        ->set_reachable_limit_bytes(figures.commit->reachable_limit_bytes);
  }
  if (figures.cgroup_oom_kills) memory.set_cgroup_oom_kills(*figures.cgroup_oom_kills);
  if (figures.host_oom_kills) memory.set_host_oom_kills(*figures.host_oom_kills);
  memory.set_in_container(platform::InContainer());
  return memory;
}

}  // namespace hangdog::doctor
