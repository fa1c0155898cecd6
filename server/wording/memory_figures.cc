#include "server/wording/memory_figures.h"

#include "absl/strings/str_cat.h"
#include "common/text/format.h"
#include "common/text/memory_pools.h"

namespace hangdog::wording {

void AddMemoryFigures(const membership::Member& member, const v1::Process& victim,
                      v1::Incident& incident) {
  const v1::HostMemory& memory = member.host->memory();
  const v1::MemoryPool* tightest = nullptr;
  for (const v1::MemoryPool& pool : memory.pools()) {
    if (PoolIncidentKind(pool) != incident.kind()) continue;
    if (tightest == nullptr || FreeBytes(pool) < FreeBytes(*tightest)) tightest = &pool;
  }
  if (tightest == nullptr) return;
  incident.add_evidence(absl::StrCat("The job may use ", BytesText(tightest->limit_bytes()), " of ",
                                     PoolText(*tightest, memory.in_container()), "."));
  if (tightest->kind() == v1::POOL_KIND_SHM || tightest->kind() == v1::POOL_KIND_GPU) return;

  uint64_t total = 0;
  int count = 0;
  for (const v1::Process& process : member.host->processes()) {
    const bool gone_before = process.exit().seconds_ago() > victim.exit().seconds_ago() + 1;
    if (gone_before || process.private_bytes() == 0) continue;
    total += process.private_bytes();
    ++count;
  }
  if (victim.private_bytes() > 0) {
    incident.add_evidence(absl::StrCat(
        "When last measured, pid ", victim.pid(), " held ", BytesText(victim.private_bytes()),
        count > 1 ? absl::StrCat(", and the job's ", count, " processes ", BytesText(total)) : "",
        "."));
  }
  incident.add_advice(PoolAdvice(*tightest, memory.in_container()));
}

void AddLastMemoryReport(const v1::WatchRequest& host, v1::Incident& incident) {
  const v1::HostMemory& memory = host.memory();
  for (const v1::MemoryPool& pool : memory.pools()) {
    const bool nearly_full = FreeBytes(pool) < pool.limit_bytes() / 5;
    if (!nearly_full || PoolIncidentKind(pool) != kind::kHostOutOfMemory) continue;
    incident.add_evidence(absl::StrCat(
        "By its last report, host ", host.host(), " had used ", BytesText(pool.used_bytes()),
        " of ", BytesText(pool.limit_bytes()), " of ", PoolText(pool, memory.in_container()),
        ", so it may have been killed for lack of memory."));
    incident.add_advice(PoolAdvice(pool, memory.in_container()));
    return;
  }
}

}  // namespace hangdog::wording
