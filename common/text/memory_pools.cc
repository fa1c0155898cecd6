#include "common/text/memory_pools.h"

#include <algorithm>

#include "proto/util/vocabulary.h"

namespace hangdog {

std::string PoolText(const v1::MemoryPool& pool, bool in_container) {
  switch (pool.kind()) {
    case v1::POOL_KIND_CGROUP:
      return in_container ? "the container's memory limit"
                          : "the memory limit of cgroup " + ExcerptText(pool.id());
    case v1::POOL_KIND_SHM:
      return "/dev/shm";
    case v1::POOL_KIND_COMMIT:
      return "the commit limit (RAM plus page file)";
    case v1::POOL_KIND_GPU:
      return "the memory of the " + ExcerptText(pool.device_name());
    default:
      return pool.swap_bytes() > 0 ? "RAM and swap" : "RAM";
  }
}

std::string PoolIncidentKind(const v1::MemoryPool& pool) {
  switch (pool.kind()) {
    case v1::POOL_KIND_SHM:
      return kind::kShmExhausted;
    case v1::POOL_KIND_COMMIT:
      return kind::kCommitLimit;
    case v1::POOL_KIND_GPU:
      return kind::kGpuOutOfMemory;
    default:
      return kind::kHostOutOfMemory;
  }
}

std::string PoolAdvice(const v1::MemoryPool& pool, bool in_container) {
  switch (pool.kind()) {
    case v1::POOL_KIND_CGROUP:
      return in_container ? "Give the container more memory: --memory for docker run, mem_limit in "
                            "a compose file, resources.limits.memory in Kubernetes."
                          : "Ask for more memory where the job is started: --mem in Slurm, "
                            "MemoryMax in systemd.";
    case v1::POOL_KIND_SHM:
      return in_container ? "Start the container with --ipc=host or --shm-size=8g (in a compose "
                            "file, shm_size: 8gb)."
                          : "Delete what earlier runs left in /dev/shm, or enlarge it: sudo mount "
                            "-o remount,size=8G /dev/shm.";
    case v1::POOL_KIND_COMMIT:
      return "Enlarge the page file: in Windows, open Advanced system settings > Performance > "
             "Advanced > Virtual memory, and set an initial size of at least 1.5 times the RAM. On "
             "Linux, add swap or set vm.overcommit_memory=0.";
    case v1::POOL_KIND_GPU:
      return "Lower the batch size, or close the other programs that nvidia-smi lists.";
    default:
      return "Close other programs, or use a machine with more RAM.";
  }
}

uint64_t FreeBytes(const v1::MemoryPool& pool) {
  return pool.limit_bytes() - std::min(pool.used_bytes(), pool.limit_bytes());
}

}  // namespace hangdog
