// What the NCCL plugin adds to one collective on one channel: all 13 callbacks of interface 5.
// Run it under `hangdog run`, so that its events are written and read as in a job.
#include <benchmark/benchmark.h>

#include "client/rank/nccl/abi.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" hangdog::nccl::PluginV5 ncclProfiler_v5;

namespace hangdog::nccl {
namespace {

constexpr int kGroupStartApiStop = 23;
constexpr int kKernelChannelStop = 22;

void OneCollective(benchmark::State& state) {
  const PluginV5& plugin = ncclProfiler_v5;
  void* context = nullptr;
  int mask = 0;
  plugin.init(&context, 1, &mask, nullptr, 1, 2, 0, nullptr);
  if (context == nullptr) state.SkipWithError("run this under `hangdog run`");
  const auto start = [&](EventV5 event) {
    void* handle = nullptr;
    plugin.start_event(context, &handle, &event);
    return handle;
  };
  for ([[maybe_unused]] auto iteration : state) {
    void* api_group = start({.type = kGroupApiEvent});
    plugin.record_event_state(api_group, kGroupStartApiStop, nullptr);
    void* api = start({.type = kCollApiEvent,
                       .parent = api_group,
                       .coll_api = {"AllReduce", 1024, "ncclFloat32"}});
    plugin.stop_event(api);
    plugin.record_event_state(api_group, kGroupEndApiStart, nullptr);
    void* group = start({.type = kGroupEvent});
    void* coll = start({.type = kCollEvent,
                        .parent = api,
                        .coll = {0, "AllReduce", {}, 1024, 0, "ncclFloat32", 1}});
    for (void* handle : {coll, group, api_group}) plugin.stop_event(handle);
    void* kernel = start({.type = kKernelChannelEvent, .parent = coll});
    plugin.record_event_state(kernel, kKernelChannelStop, nullptr);
    plugin.stop_event(kernel);
  }
  plugin.finalize(context);
}
BENCHMARK(OneCollective)->Repetitions(9)->MinTime(0.2);

}  // namespace
}  // namespace hangdog::nccl
