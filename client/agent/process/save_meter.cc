#include "client/agent/process/save_meter.h"

#include <algorithm>

#include "client/platform/process.h"

namespace hangdog::agent {
namespace {

// Writes that are shorter than this on average are lines of a log.
constexpr uint64_t kLongestLine = 1024;
// The least that one write can leave to be stored.
constexpr uint64_t kPage = 4096;

uint64_t Less(uint64_t amount, uint64_t part) { return amount - std::min(amount, part); }

platform::Writes Since(const platform::Writes& before, const platform::Writes& now) {
  return {.calls = Less(now.calls, before.calls),
          .bytes = Less(now.bytes, before.bytes),
          .stored_bytes = Less(now.stored_bytes, before.stored_bytes)};
}

bool AreLines(const platform::Writes& writes) { return writes.bytes < writes.calls * kLongestLine; }

}  // namespace

void SaveMeter::Look(const std::vector<platform::ProcessInfo>& family,
                     const std::vector<platform::ThreadId>& own_threads, absl::Time now) {
  const std::vector<std::string> outputs = platform::OutputPaths(family.front().pid);
  absl::flat_hash_map<platform::Pid, Writer> writers;
  uint64_t bytes = 0;
  for (const platform::ProcessInfo& process : family) {
    Writer& writer = writers[process.pid] = std::move(writers_[process.pid]);
    bytes += TakeSavedBytes(process, outputs, writer);
  }
  writers_ = std::move(writers);
  // A process may begin to save before the first look.
  const bool in_bulk = saved_.Pour(static_cast<double>(bytes),
                                   absl::ToDoubleSeconds(now - last_look_.value_or(now)));
  if (LookAtThreads(family, outputs, own_threads) || in_bulk) last_save_ = now;
  const std::optional<uint64_t> by_main_thread = TakeMainThreadBytes(family.front());
  if (in_bulk && by_main_thread && *by_main_thread < bytes / 2) last_background_save_ = now;
  last_look_ = now;
}

std::optional<uint64_t> SaveMeter::TakeMainThreadBytes(const platform::ProcessInfo& process) {
  const auto usage = platform::ReadThreadUsage(process.pid, process.main_thread);
  if (!usage || !usage->writes) return std::nullopt;
  const platform::Writes writes =
      Since(std::exchange(main_thread_writes_, *usage->writes), *usage->writes);
  return std::max(writes.bytes, writes.stored_bytes);
}

// The count of stored bytes sees mappings, and files that were closed between two looks. Positions
// see the file systems that keep no such count, as tmpfs and many of FUSE's.
uint64_t SaveMeter::TakeSavedBytes(const platform::ProcessInfo& process,
                                   const std::vector<std::string>& outputs, Writer& writer) {
  const std::optional<platform::Writes>& total = process.usage.writes;
  const platform::Writes writes = Since(writer.writes, total.value_or(writer.writes));
  writer.writes = total.value_or(writer.writes);
  if (AreLines(writes)) return Less(writes.stored_bytes, writes.calls * (kPage + kLongestLine));
  if (total && writes.calls == 0) return writes.stored_bytes;

  uint64_t printed = 0;
  uint64_t advanced = 0;
  auto before = std::exchange(writer.positions, {});
  for (const platform::WrittenFile& file : platform::ListWrittenFiles(process.pid)) {
    const std::pair key(file.descriptor, file.path);
    writer.positions[key] = file.position;
    (std::ranges::count(outputs, file.path) > 0 ? printed : advanced) +=
        Less(file.position, before[key]);
  }
  if (!total) return advanced;
  // Twice, since the counts and the positions are not read at one instant.
  return std::max(Less(writes.stored_bytes, 2 * std::min(printed, writes.bytes)),
                  std::min(advanced, writes.bytes));
}

bool SaveMeter::LookAtThreads(const std::vector<platform::ProcessInfo>& family,
                              const std::vector<std::string>& outputs,
                              const std::vector<platform::ThreadId>& own_threads) {
  const auto before = std::exchange(writing_threads_, {});
  bool has_waits = false;
  bool slow = false;
  for (const platform::ProcessInfo& process : family) {
    for (const platform::StorageWait& wait : platform::ListStorageWaits(process.pid, outputs)) {
      if (std::ranges::count(own_threads, wait.thread) > 0) continue;
      has_waits = true;
      if (!wait.writes) continue;
      const auto usage = platform::ReadThreadUsage(process.pid, wait.thread);
      const platform::Writes& total = writing_threads_[wait.thread] =
          usage.value_or(platform::Usage()).writes.value_or(platform::Writes());
      const auto earlier = before.find(wait.thread);
      slow = slow || (earlier != before.end() && !AreLines(Since(earlier->second, total)));
    }
  }
  // Any thread is in state D now and then, for a lock of the kernel's.
  const bool still_waits = std::exchange(had_waits_, has_waits) && has_waits;
  use_ = !writing_threads_.empty() ? StorageUse::kWriting
         : still_waits             ? StorageUse::kWaiting
                                   : StorageUse::kNone;
  return slow;
}

bool MayBeSaving(const platform::ProcessInfo& process) {
  const platform::Writes writes = process.usage.writes.value_or(platform::Writes());
  return std::max(writes.bytes, writes.stored_bytes) >= kBulkBytes ||
         !platform::ListStorageWaits(process.pid, platform::OutputPaths(process.pid)).empty();
}

}  // namespace hangdog::agent
