#include "client/agent/effort_sampler.h"

#include <algorithm>
#include <utility>

namespace hangdog::agent {
namespace {

// More than this in one look, and a thread is not merely waiting.
constexpr absl::Duration kComputingCpu = absl::Milliseconds(5);

uint64_t Gain(uint64_t now, uint64_t before) { return now > before ? now - before : 0; }

platform::Usage Since(const platform::Usage& before, const platform::Usage& now) {
  return {.cpu = std::max(now.cpu - before.cpu, absl::ZeroDuration()),
          .io_bytes = Gain(now.io_bytes.value_or(0), before.io_bytes.value_or(0))};
}

}  // namespace

EffortSampler::Sample EffortSampler::Take(const platform::ProcessInfo& process,
                                          const Threads& threads,
                                          const absl::flat_hash_set<platform::Pid>& ranks) {
  UsageById thread_totals;
  const auto used_by = [&](platform::ThreadId thread) {
    const auto total = platform::ReadThreadUsage(process.pid, thread);
    if (!total) return platform::Usage{};
    thread_totals[thread] = *total;
    return Since(threads_.try_emplace(thread, *total).first->second, *total);
  };

  Sample sample;
  Effort& effort = sample.effort;
  const platform::Usage all = Since(process_.value_or(process.usage), process.usage);
  effort.cpu = all.cpu;
  effort.io_bytes = all.io_bytes.value_or(0);
  effort.main_thread_cpu = used_by(process.main_thread).cpu;
  for (const platform::ThreadId thread : threads.not_work) {
    const platform::Usage used = used_by(thread);
    effort.cpu -= used.cpu;
    effort.io_bytes = Gain(effort.io_bytes, used.io_bytes.value_or(0));
    if (thread == process.main_thread) effort.main_thread_cpu = absl::ZeroDuration();
  }
  for (const platform::ThreadId thread : threads.to_check) {
    if (used_by(thread).cpu > kComputingCpu) sample.computing.push_back(thread);
  }
  AddChildren(process.pid, ranks, effort);
  threads_ = std::move(thread_totals);
  process_ = process.usage;
  return sample;
}

void EffortSampler::AddChildren(platform::Pid pid, const absl::flat_hash_set<platform::Pid>& ranks,
                                Effort& effort) {
  UsageById totals;
  std::vector<platform::Pid> to_visit = platform::ListChildren(pid);
  while (!to_visit.empty()) {
    const platform::Pid child = to_visit.back();
    to_visit.pop_back();
    if (ranks.contains(child) || totals.contains(child)) continue;
    const auto handle = platform::ProcessHandle::Open(child);
    const auto info = handle ? handle->Read() : std::nullopt;
    if (!info) continue;
    totals[child] = info->usage;
    if (process_) {
      const platform::Usage used = Since(children_[child], info->usage);
      effort.children_cpu += used.cpu;
      effort.io_bytes += used.io_bytes.value_or(0);
    }
    std::ranges::copy(platform::ListChildren(child), std::back_inserter(to_visit));
  }
  children_ = std::move(totals);
}

void EffortSampler::Skip() { *this = {}; }

std::vector<platform::Pid> EffortSampler::Family(platform::Pid pid) const {
  std::vector<platform::Pid> family = {pid};
  for (const auto& [child, usage] : children_) family.push_back(child);
  return family;
}

uint64_t EffortSampler::CountTraffic(const std::vector<platform::Connection>& connections) {
  absl::flat_hash_map<uint64_t, uint64_t> totals;
  uint64_t bytes = 0;
  for (const platform::Connection& connection : connections) {
    totals[connection.id] = connection.bytes;
    if (connections_) bytes += Gain(connection.bytes, (*connections_)[connection.id]);
  }
  connections_ = std::move(totals);
  return bytes;
}

}  // namespace hangdog::agent
