#include "client/agent/process/effort_sampler.h"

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

EffortSampler::Sample EffortSampler::Take(const std::vector<platform::ProcessInfo>& family,
                                          const Threads& threads) {
  const platform::ProcessInfo& process = family.front();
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
  AddChildren(std::span(family).subspan(1), effort);
  threads_ = std::move(thread_totals);
  process_ = process.usage;
  return sample;
}

void EffortSampler::AddChildren(std::span<const platform::ProcessInfo> children, Effort& effort) {
  UsageById totals;
  for (const platform::ProcessInfo& child : children) {
    totals[child.pid] = child.usage;
    if (!process_) continue;
    const platform::Usage used = Since(children_[child.pid], child.usage);
    effort.children_cpu += used.cpu;
    effort.io_bytes += used.io_bytes.value_or(0);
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
