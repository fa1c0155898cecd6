#include "client/agent/trace_keeper.h"

#include <algorithm>

#include "common/base/clocks.h"
#include "common/text/format.h"
#include "proto/util/timing.h"

namespace hangdog::agent {
namespace {

constexpr size_t kMaxKeptTraces = 256;

}  // namespace

v1::Trace TraceKeeper::Describe(const WatchedProcess& process, int spans) const {
  v1::Trace trace = process.DescribeTrace(spans, system_.Now(), WallNow());
  trace.set_host(ValidUtf8(system_.HostName()));
  return trace;
}

std::vector<v1::Trace> TraceKeeper::Answer(const v1::StackRequest& request,
                                           const Processes& processes) const {
  std::vector<v1::Trace> traces;
  if (request.trace_spans() <= 0) return traces;
  for (const int64_t id : request.process_ids()) {
    const auto found = processes.find(id);
    if (found == processes.end()) continue;
    v1::Trace trace = Describe(found->second, request.trace_spans());
    if (!trace.spans().empty()) traces.push_back(std::move(trace));
  }
  return traces;
}

void TraceKeeper::Keep(const WatchedProcess& process) {
  v1::Trace trace = Describe(process, kMaxTraceSpans);
  // An attempt that failed before its first call leaves the last one's trace in place.
  if (trace.spans().empty()) return;
  std::erase_if(kept_, [&](const auto& entry) {
    return trace.has_rank() && entry.second.has_rank() && entry.second.rank() == trace.rank();
  });
  kept_[process.id()] = std::move(trace);
  if (kept_.size() > kMaxKeptTraces) kept_.erase(kept_.begin());
}

void TraceKeeper::KeepExited(const Processes& processes) {
  std::erase_if(exited_, [&](int64_t id) { return !processes.contains(id); });
  for (const auto& [id, process] : processes) {
    if (process.exited() && exited_.insert(id).second) Keep(process);
  }
}

std::vector<v1::Trace> TraceKeeper::TakeAll(const Processes& processes) {
  for (const auto& [id, process] : processes) {
    if (!exited_.contains(id)) Keep(process);
  }
  std::vector<v1::Trace> traces;
  for (auto& [id, trace] : std::exchange(kept_, {})) traces.push_back(std::move(trace));
  return traces;
}

}  // namespace hangdog::agent
