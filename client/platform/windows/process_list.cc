#include "client/platform/windows/process_list.h"

#include <algorithm>

#include "absl/synchronization/mutex.h"
#include "client/platform/windows/win32.h"

namespace hangdog::platform {
namespace {

constexpr auto kBufferTooSmall = static_cast<NTSTATUS>(0xC0000004);

// A thread that only polls a socket moves a few bytes with each request too.
constexpr uint64_t kBytesOfIdleRequest = 256;
constexpr uint64_t kOtherBytesBase = uint64_t{1} << 62;

int32_t IdOf(HANDLE id) { return static_cast<int32_t>(reinterpret_cast<intptr_t>(id)); }

template <typename Entry>
absl::Duration CpuOf(const Entry& entry) {
  return absl::Nanoseconds(100 * (entry.KernelTime.QuadPart + entry.UserTime.QuadPart));
}

ListedProcess DescribeProcess(const SYSTEM_PROCESS_INFORMATION& entry) {
  ListedProcess process = {
      .parent = IdOf(entry.InheritedFromUniqueProcessId),
      .name = Narrow({entry.ImageName.Buffer, entry.ImageName.Length / sizeof(wchar_t)}),
      .cpu = CpuOf(entry)};
  if (!UnderWine()) {
    process.committed_bytes = entry.VirtualMemoryCounters.PagefileUsage;
    process.io_bytes = entry.IoCounters.ReadTransferCount + entry.IoCounters.WriteTransferCount;
    process.writes = {.calls = entry.IoCounters.WriteOperationCount,
                      .bytes = entry.IoCounters.WriteTransferCount,
                      .stored_bytes = entry.IoCounters.WriteTransferCount};
    process.other_bytes = kOtherBytesBase + entry.IoCounters.OtherTransferCount -
                          (kBytesOfIdleRequest * entry.IoCounters.OtherOperationCount);
  }
  const auto* first = reinterpret_cast<const SYSTEM_THREADS*>(&entry + 1);
  std::vector<SYSTEM_THREADS> threads(first, first + entry.NumberOfThreads);
  std::ranges::stable_sort(threads, {}, [](const auto& one) { return one.CreateTime.QuadPart; });
  for (const SYSTEM_THREADS& thread : threads) {
    process.threads.push_back({.id = IdOf(thread.ClientId.UniqueThread), .cpu = CpuOf(thread)});
  }
  return process;
}

// `buffer` is kept by the caller, so that it is seldom too small.
ProcessList QueryProcesses(std::vector<std::byte>& buffer) {
  NTSTATUS status = 0;
  while ((status = NtQuerySystemInformation(SystemProcessInformation, buffer.data(), buffer.size(),
                                            nullptr)) == kBufferTooSmall) {
    buffer.resize(2 * buffer.size());
  }
  ProcessList list;
  std::map<Pid, int64_t> start_times;
  for (size_t offset = 0; status >= 0;) {
    const auto& entry = *reinterpret_cast<const SYSTEM_PROCESS_INFORMATION*>(&buffer[offset]);
    // One that has exited can stay in the list, with no threads.
    if (entry.NumberOfThreads > 0) {
      list[IdOf(entry.UniqueProcessId)] = DescribeProcess(entry);
      start_times[IdOf(entry.UniqueProcessId)] = entry.CreateTime.QuadPart;
    }
    if (entry.NextEntryOffset == 0) break;
    offset += entry.NextEntryOffset;
  }
  for (auto& [pid, process] : list) {
    const auto parent = start_times.find(process.parent);
    if (parent == start_times.end() || parent->second > start_times[pid]) process.parent = 0;
  }
  return list;
}

class ListCache {
 public:
  std::shared_ptr<const ProcessList> Get(absl::Duration max_age) ABSL_LOCKS_EXCLUDED(mutex_) {
    const absl::MutexLock lock(&mutex_);
    if (MonotonicNow() - made_ >= max_age) {
      ProcessList list = QueryProcesses(buffer_);
      if (list.empty() && list_ != nullptr) {
        // The query has failed. With no figure for their I/O, these are not taken for idle.
        list = *list_;
        for (auto& [pid, process] : list) process.io_bytes.reset();
      }
      list_ = std::make_shared<ProcessList>(std::move(list));
      made_ = MonotonicNow();
    }
    return list_;
  }

 private:
  absl::Mutex mutex_;
  std::vector<std::byte> buffer_ ABSL_GUARDED_BY(mutex_) = std::vector<std::byte>(256 << 10);
  std::shared_ptr<const ProcessList> list_ ABSL_GUARDED_BY(mutex_);
  absl::Time made_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
};

}  // namespace

std::shared_ptr<const ProcessList> ListProcesses(absl::Duration max_age) {
  // Never freed, since other threads may still be asking when the program ends.
  static auto* const kListCache = new ListCache;
  return kListCache->Get(max_age);
}

std::optional<ListedProcess> FindListedProcess(Pid pid, absl::Duration max_age) {
  for (const absl::Duration age : {max_age, absl::ZeroDuration()}) {
    const std::shared_ptr<const ProcessList> list = ListProcesses(age);
    if (const auto found = list->find(pid); found != list->end()) return found->second;
  }
  return std::nullopt;
}

}  // namespace hangdog::platform
