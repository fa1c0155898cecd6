// What hangdog uses of NCCL's profiler interface, whose headers are in no package. Fields that it
// does not read are left as padding.
#ifndef HANGDOG_CLIENT_RANK_NCCL_ABI_H_
#define HANGDOG_CLIENT_RANK_NCCL_ABI_H_

#include <cstddef>
#include <cstdint>

namespace hangdog::nccl {

// Types of events, which are also the bits of the mask that asks for them.
inline constexpr int kGroupEvent = 1;
inline constexpr int kCollEvent = 2;
inline constexpr int kP2pEvent = 4;
inline constexpr int kKernelChannelEvent = 64;
inline constexpr int kGroupApiEvent = 256;
inline constexpr int kCollApiEvent = 512;
inline constexpr int kP2pApiEvent = 1024;

// A state of the GroupApi event: the calls are in, and NCCL begins to connect and launch.
inline constexpr int kGroupEndApiStart = 24;

struct Coll {
  uint64_t sequence;
  const char* function;
  const void* buffers[2];
  size_t count;
  int root;
  const char* datatype;
  // In version 3, only an upper bound.
  uint8_t channels;
};

struct P2p {
  const char* function;
  const void* buffer;
  const char* datatype;
  size_t count;
  int peer;
  // Only in version 5 can it be relied on.
  uint8_t channels;
};

struct CollApi {
  const char* function;
  size_t count;
  const char* datatype;
  int root;
  const void* stream;
  bool graph_captured;
};

struct P2pApi {
  const char* function;
  size_t count;
  const char* datatype;
  const void* stream;
  bool graph_captured;
};

struct EventV3 {
  uint8_t type;
  void* parent;
  int rank;
  // These two are there only in Coll and P2p events.
  const char* communicator_name;
  uint64_t communicator_hash;
  union {
    Coll coll;
    P2p p2p;
  };
};

template <typename Type>
struct Event {
  Type type;
  void* parent;
  int rank;
  union {
    Coll coll;
    P2p p2p;
    CollApi coll_api;
    P2pApi p2p_api;
  };
};
using EventV4 = Event<uint8_t>;
using EventV5 = Event<uint64_t>;

static_assert(offsetof(EventV3, coll.channels) == 96 && offsetof(EventV3, p2p.peer) == 72);
static_assert(offsetof(EventV5, coll.channels) == 80 && offsetof(EventV5, p2p.channels) == 60);
static_assert(offsetof(EventV5, coll_api.graph_captured) == 64);

// Each function returns an ncclResult_t.
template <typename Init, typename Descriptor>
struct Plugin {
  const char* name;
  Init* init;
  int (*start_event)(void* context, void** handle, Descriptor* event);
  int (*stop_event)(void* handle);
  int (*record_event_state)(void* handle, int state, void* arguments);
  int (*finalize)(void* context);
};

using PluginV3 = Plugin<int(void** context, int* mask), EventV3>;
using PluginV4 = Plugin<int(void** context, int* mask, const char* name, uint64_t hash, int nodes,
                            int size, int rank, void* logger),
                        EventV4>;
using PluginV5 = Plugin<int(void** context, uint64_t hash, int* mask, const char* name, int nodes,
                            int size, int rank, void* logger),
                        EventV5>;

}  // namespace hangdog::nccl

#endif  // HANGDOG_CLIENT_RANK_NCCL_ABI_H_
