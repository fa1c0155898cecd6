// The three versions of NCCL's profiler interface. Nothing here ever fails: NCCL goes on sending
// events after an error.
#include <type_traits>

#include "client/rank/nccl/abi.h"
#include "client/rank/nccl/recorder.h"

namespace hangdog::nccl {
namespace {

// Proxy events are left out, as they can come from another process.
constexpr int kWantedEvents = kGroupEvent | kCollEvent | kP2pEvent | kKernelChannelEvent;
constexpr int kApiEvents = kGroupApiEvent | kCollApiEvent | kP2pApiEvent;

Communicator* Init(void** context, int* mask, int events) {
  Communicator* communicator = Open();
  *context = communicator;
  // All communicators share one mask.
  if (communicator != nullptr) *mask = events;
  return communicator;
}

int InitV3(void** context, int* mask) {
  Init(context, mask, kWantedEvents);
  return 0;
}

int InitV4(void** context, int* mask, const char* /*name*/, uint64_t hash, int /*nodes*/, int size,
           int rank, void* /*logger*/) {
  if (Communicator* opened = Init(context, mask, kWantedEvents))
    Identify(*opened, hash, rank, size, false);
  return 0;
}

int InitV5(void** context, uint64_t hash, int* mask, const char* /*name*/, int /*nodes*/, int size,
           int rank, void* /*logger*/) {
  Communicator* opened = Init(context, mask, kWantedEvents | kApiEvents);
  if (opened != nullptr) Identify(*opened, hash, rank, size, true);
  return 0;
}

void* StartApiEvent(Communicator& communicator, const EventV5& event) {
  if (event.type == kGroupApiEvent) return BeginApiGroup(communicator);
  // A captured call is only written down. It is reported each time that its graph is replayed.
  if (event.type == kCollApiEvent && !event.coll_api.graph_captured) {
    const CollApi& api = event.coll_api;
    return AnnounceCall(communicator, event.parent,
                        Describe(api.function, api.datatype, api.count, api.root));
  }
  if (event.type == kP2pApiEvent && !event.p2p_api.graph_captured) {
    const P2pApi& api = event.p2p_api;
    return AnnounceCall(communicator, event.parent,
                        Describe(api.function, api.datatype, api.count));
  }
  return IgnoreEvent();
}

template <typename Descriptor>
void* Start(Communicator& communicator, const Descriptor& event) {
  constexpr bool kIsV3 = std::is_same_v<Descriptor, EventV3>;
  constexpr bool kIsV5 = std::is_same_v<Descriptor, EventV5>;
  if (event.type == kKernelChannelEvent) return BeginKernel(event.parent);
  if (event.type == kGroupEvent) return BeginBatch(communicator);
  if (event.type != kCollEvent && event.type != kP2pEvent) {
    if constexpr (kIsV5) return StartApiEvent(communicator, event);
    return IgnoreEvent();
  }
  if constexpr (kIsV3) Identify(communicator, event.communicator_hash, event.rank, 0, false);
  if (event.type == kCollEvent) {
    const Coll& coll = event.coll;
    return QueueCall(communicator, Describe(coll.function, coll.datatype, coll.count, coll.root),
                     kIsV3 ? 0 : coll.channels);
  }
  const P2p& p2p = event.p2p;
  return QueueCall(communicator, Describe(p2p.function, p2p.datatype, p2p.count, p2p.peer),
                   kIsV5 ? p2p.channels : 0);
}

template <typename Descriptor>
int StartEvent(void* context, void** handle, Descriptor* event) {
  *handle = context == nullptr ? nullptr : Start(*static_cast<Communicator*>(context), *event);
  return 0;
}

int StopEvent(void* handle) {
  EndEvent(handle);
  return 0;
}

int RecordEventState(void* handle, int state, void* /*arguments*/) {
  if (state == kGroupEndApiStart) BeginLaunch(handle);
  return 0;
}

int Finalize(void* context) {
  if (context != nullptr) Close(*static_cast<Communicator*>(context));
  return 0;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): NCCL looks these up, the newest first.
extern "C" {
[[gnu::visibility("default")]] PluginV3 ncclProfiler_v3 = {
    "hangdog", InitV3, StartEvent<EventV3>, StopEvent, RecordEventState, Finalize};
[[gnu::visibility("default")]] PluginV4 ncclProfiler_v4 = {
    "hangdog", InitV4, StartEvent<EventV4>, StopEvent, RecordEventState, Finalize};
[[gnu::visibility("default")]] PluginV5 ncclProfiler_v5 = {
    "hangdog", InitV5, StartEvent<EventV5>, StopEvent, RecordEventState, Finalize};
}
// NOLINTEND(readability-identifier-naming)

}  // namespace hangdog::nccl
