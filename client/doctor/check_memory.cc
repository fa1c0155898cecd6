#include <algorithm>
#include <cstdint>

#include "absl/strings/str_cat.h"
#include "client/doctor/checks.h"
#include "common/text/format.h"
#include "common/text/memory_pools.h"
#include "proto/util/vocabulary.h"

namespace hangdog::doctor {
namespace {

constexpr uint64_t kMb = uint64_t{1} << 20;

// What is left of the pool, even if its limit grows all that it can.
uint64_t ReachableBytes(const v1::MemoryPool& pool) {
  return FreeBytes(pool) + std::max(pool.reachable_limit_bytes(), pool.limit_bytes()) -
         pool.limit_bytes();
}

const v1::MemoryPool* TightestPool(const v1::HostMemory& memory) {
  // A commit limit takes in RAM, and is reached first.
  const bool has_commit =
      std::ranges::count(memory.pools(), v1::POOL_KIND_COMMIT, &v1::MemoryPool::kind) > 0;
  const v1::PoolKind machine = has_commit ? v1::POOL_KIND_COMMIT : v1::POOL_KIND_RAM;
  const v1::MemoryPool* tightest = nullptr;
  for (const v1::MemoryPool& pool : memory.pools()) {
    if (pool.kind() != machine && pool.kind() != v1::POOL_KIND_CGROUP) continue;
    if (!tightest || ReachableBytes(pool) < ReachableBytes(*tightest)) tightest = &pool;
  }
  return tightest;
}

// What the processes cost before any model or data.
class Budget {
 public:
  Budget(const Plan& plan, uint64_t import_bytes)
      : ranks_(plan.ranks), workers_(plan.workers), import_bytes_(import_bytes) {}

  // Several ranks have a launcher, which imports torch too.
  uint64_t RankBytes() const { return (ranks_ + (ranks_ > 1 ? 1 : 0)) * import_bytes_; }
  uint64_t Bytes(uint64_t per_worker) const {
    return RankBytes() + (ranks_ * workers_ * per_worker);
  }

  // Leaves a fifth of `room` to the job itself.
  static uint64_t Usable(uint64_t room) { return room / 5 * 4; }

  int64_t WorkersThatFit(uint64_t room, uint64_t per_worker) const {
    const uint64_t left = Usable(room) - std::min(Usable(room), RankBytes());
    return static_cast<int64_t>(left / (ranks_ * std::max(per_worker, kMb)));
  }

  int64_t RanksThatFit(uint64_t room) const {
    const auto processes = static_cast<int64_t>(Usable(room) / std::max(import_bytes_, kMb));
    return processes > 1 ? processes - 1 : processes;
  }

 private:
  uint64_t ranks_;
  uint64_t workers_;
  uint64_t import_bytes_;
};

std::vector<std::string> CostNotes(const TorchFacts& torch, const Budget& budget, uint64_t room) {
  const uint64_t spawned = *torch.import_bytes;
  std::string fit =
      absl::StrCat("There is room for ",
                   CountText(budget.WorkersThatFit(room, torch.fork_bytes.value_or(spawned)),
                             "DataLoader worker"),
                   " per rank");
  if (torch.fork_bytes) {
    absl::StrAppend(&fit, " if they are forked (", BytesText(*torch.fork_bytes), " each), or ",
                    budget.WorkersThatFit(room, spawned),
                    " if they are spawned, as under torch.multiprocessing.spawn");
  }
  return {absl::StrCat("Importing torch costs each process ", BytesText(spawned),
                       ", before any model or data."),
          fit + "."};
}

}  // namespace

Check CheckMemory(const Plan& plan, const TorchFacts& torch, const v1::HostMemory& memory) {
  const v1::MemoryPool* pool = TightestPool(memory);
  if (pool == nullptr) return Check::Skipped(topic::kMemory, "the system gives no figures");
  const std::string free =
      BytesText(FreeBytes(*pool)) + " free in " + PoolText(*pool, memory.in_container());
  const std::string pool_advice = PoolAdvice(*pool, memory.in_container());
  if (torch.state == TorchState::kOutOfMemory) {
    return Check::Problem(topic::kMemory, PoolIncidentKind(*pool), /*fatal=*/true,
                          "one import of torch was killed for lack of memory, with " + free, {},
                          {pool_advice});
  }
  if (!torch.import_bytes) {
    return Check::Skipped(topic::kMemory, free + ", but the cost of torch could not be measured");
  }

  const Budget budget(plan, *torch.import_bytes);
  const uint64_t room = FreeBytes(*pool);
  const uint64_t per_worker = torch.fork_bytes.value_or(*torch.import_bytes);
  const uint64_t least = budget.Bytes(per_worker);
  const uint64_t if_spawned = budget.Bytes(*torch.import_bytes);
  std::vector<std::string> notes = CostNotes(torch, budget, room);
  // Unless forking is known to be out of the question, a worker of unknown cost proves nothing.
  const uint64_t certain = torch.fork_bytes || torch.spawns ? least : budget.RankBytes();
  const bool only_if_spawned = least <= Budget::Usable(room);
  const std::string summary = absl::StrCat(
      "the launch needs at least ",
      only_if_spawned && if_spawned > room ? BytesText(if_spawned) + " if its workers are spawned"
                                           : BytesText(least),
      ", with ", free);
  if (only_if_spawned && if_spawned <= room) {
    return {.topic = topic::kMemory, .summary = summary, .notes = notes};
  }

  if (least > room && least <= ReachableBytes(*pool)) {
    notes.emplace_back("The page file can grow enough, but imports may fail while it does.");
  }
  std::string advice;
  if (budget.RankBytes() <= Budget::Usable(room)) {
    advice = absl::StrCat(
        "Set the DataLoader's num_workers to ",
        budget.WorkersThatFit(room, only_if_spawned ? *torch.import_bytes : per_worker),
        " at most, instead of ", plan.workers, ".");
  } else if (budget.RanksThatFit(room) > 0) {
    advice = absl::StrCat("Start at most ", CountText(budget.RanksThatFit(room), "rank"),
                          " instead of ", plan.ranks, ", with num_workers=0.");
  }
  const bool fatal = certain > ReachableBytes(*pool);
  return Check::Problem(topic::kMemory, PoolIncidentKind(*pool), fatal, summary, notes,
                        {advice, pool_advice});
}

Check CheckPageFile(const v1::HostMemory& memory) {
  const auto pool = std::ranges::find(memory.pools(), v1::POOL_KIND_COMMIT, &v1::MemoryPool::kind);
  if (pool == memory.pools().end()) {
    return Check::Skipped(topic::kPageFile, "the system gives no figures");
  }
  const uint64_t size = pool->swap_bytes();
  const uint64_t largest = size + ReachableBytes(*pool) - FreeBytes(*pool);
  const std::string figures =
      size == largest ? absl::StrCat("the page file has ", BytesText(size), ", and cannot grow")
                      : absl::StrCat("the page file has ", BytesText(size), ", and can grow to ",
                                     BytesText(largest));
  // Windows counts all that a process reserves for use, and torch's CUDA libraries never use most
  // of theirs. So with next to no page file, imports fail while much of RAM is free.
  const uint64_t ram = pool->limit_bytes() - std::min(size, pool->limit_bytes());
  if (largest >= ram / 8) return {.topic = topic::kPageFile, .summary = figures};

  return Check::Problem(topic::kPageFile, kind::kCommitLimit, /*fatal=*/false,
                        largest == 0 ? "the page file is turned off" : figures,
                        {"Ranks and workers may fail with WinError 1455 while RAM is still free."},
                        {PoolAdvice(*pool, memory.in_container())});
}

Check CheckShm(const Plan& plan, const v1::HostMemory& memory) {
  const auto pool = std::ranges::find(memory.pools(), v1::POOL_KIND_SHM, &v1::MemoryPool::kind);
  if (pool == memory.pools().end()) {
    return Check::Skipped(topic::kShm, "it has no limit of its own");
  }
  // The size of a batch is unknown. This is about 64 photographs of 224 x 224 as floats.
  constexpr uint64_t kBatchBytes = 40 * kMb;
  constexpr uint64_t kBatchesPerWorker = 2;
  const uint64_t per_worker = kBatchBytes * kBatchesPerWorker * plan.ranks;
  const uint64_t free = FreeBytes(*pool);
  const std::string figures =
      absl::StrCat("/dev/shm has ", BytesText(free), " free of ", BytesText(pool->limit_bytes()));
  if (free >= per_worker * std::max(plan.workers, 1)) {
    return {.topic = topic::kShm, .summary = figures};
  }

  // With no page left, a worker cannot even make its queues.
  const bool fatal = plan.workers > 0 && free == 0;
  const std::string workers =
      plan.workers > 0 ? CountText(int64_t{plan.ranks} * plan.workers, "DataLoader worker")
                       : "any DataLoader workers";
  return Check::Problem(
      topic::kShm, kind::kShmExhausted, fatal,
      absl::StrCat(figures, ", which is ", fatal ? "" : "likely ", "too little for ", workers),
      {absl::StrCat("Each worker keeps ", kBatchesPerWorker,
                    " batches there, and dies of a bus error when it is full. With batches of ",
                    BytesText(kBatchBytes), ", there is room for ",
                    CountText(static_cast<int64_t>(free / per_worker), "worker"), " per rank.")},
      {PoolAdvice(*pool, memory.in_container()),
       "With num_workers=0, a DataLoader needs no shared memory."});
}

}  // namespace hangdog::doctor
