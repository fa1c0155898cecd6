// Watched forms of gloo's functions. Each takes the group that stands for the gloo context, then
// gloo's own arguments, and throws what gloo throws.
#ifndef HANGDOG_GLOO_H_
#define HANGDOG_GLOO_H_

#include <gloo/allgather.h>
#include <gloo/allgatherv.h>
#include <gloo/allreduce.h>
#include <gloo/alltoall.h>
#include <gloo/alltoallv.h>
#include <gloo/barrier.h>
#include <gloo/broadcast.h>
#include <gloo/gather.h>
#include <gloo/reduce.h>
#include <gloo/rendezvous/context.h>
#include <gloo/scatter.h>
#if __has_include(<gloo/gatherv.h>)
#include <gloo/gatherv.h>
#endif

#include <chrono>
#include <cstdint>
#include <exception>
#include <memory>
#include <numeric>
#include <type_traits>

#include "hangdog/hangdog.h"

namespace hangdog {
namespace gloo_internal {

// gloo's default is no way out of a hang, only a later and vaguer report of it.
inline std::chrono::milliseconds IfChosen(std::chrono::milliseconds timeout) {
  return timeout == std::chrono::seconds(30) ? std::chrono::milliseconds() : timeout;
}

// gloo keeps no types, so sizes are in bytes.
inline Signature Describe(Operation operation, std::chrono::milliseconds timeout,
                          int64_t bytes = -1, int root = -1) {
  return {operation, bytes, bytes < 0 ? "" : "bytes", root, 0, "", IfChosen(timeout)};
}

inline int64_t SizeOf(const std::unique_ptr<gloo::transport::UnboundBuffer>& buffer) {
  return buffer ? static_cast<int64_t>(buffer->size) : -1;
}

// gloo's options have no getters, but a derived class may name their protected members.
template <typename Options>
struct Reader : Options {
  static Signature Read(const Options& options, Operation operation) {
    if constexpr (std::is_same_v<Options, gloo::AllreduceOptions>) {
      const auto& all = options.*&Reader::impl_;
      return Describe(operation, all.timeout, all.elements * all.elementSize);
    } else {
      return Describe(operation, options.*&Reader::timeout, Bytes(options), Root(options));
    }
  }

 private:
  template <typename... Others>
  static constexpr bool kIs = (std::is_same_v<Options, Others> || ...);

  // The size that all ranks must agree on.
  static int64_t Bytes([[maybe_unused]] const Options& options) {
    if constexpr (kIs<gloo::BroadcastOptions, gloo::ReduceOptions, gloo::AllgatherOptions,
                      gloo::AlltoallOptions, gloo::ScatterOptions>) {
      return SizeOf(options.*&Reader::out);
    } else if constexpr (kIs<gloo::GatherOptions>) {
      return SizeOf(options.*&Reader::in);
    } else if constexpr (kIs<gloo::AllgathervOptions>) {
      const auto& counts = options.*&Reader::elements;
      return std::accumulate(counts.begin(), counts.end(), size_t{0}) *
             options.*&Reader::elementSize;
    } else {
      return -1;
    }
  }

  static int Root([[maybe_unused]] const Options& options) {
    if constexpr (kIs<gloo::AllgatherOptions, gloo::AllgathervOptions, gloo::AlltoallOptions,
                      gloo::AlltoallvOptions, gloo::BarrierOptions>) {
      return -1;
    } else {
      return options.*&Reader::root;
    }
  }
};

// A guard sees an exception pass, but not its words.
template <typename Guard, typename Body>
void RunIn(Guard& guard, Body body) {
  try {
    body();
  } catch (const std::exception& error) {
    guard.Fail(error);
    throw;
  }
}

template <typename Options>
void Watch(Group& group, Operation operation, void (*collective)(Options&), Options& options,
           Site site) {
  if (!group.watched()) return collective(options);
  Call call(group, Reader<std::remove_const_t<Options>>::Read(options, operation), site);
  RunIn(call, [&] { collective(options); });
}

// gloo has taken the store by shared_ptr since April 2025, under the same version number.
template <typename Context, typename Store, typename Device>
auto Connect(Context& context, const std::shared_ptr<Store>& store, Device& device)
    -> decltype(context.connectFullMesh(store, device)) {
  context.connectFullMesh(store, device);
}

template <typename Context, typename Store, typename Device>
auto Connect(Context& context, const std::shared_ptr<Store>& store, Device& device)
    -> decltype(context.connectFullMesh(*store, device)) {
  context.connectFullMesh(*store, device);
}

}  // namespace gloo_internal

inline void ConnectFullMesh(Group& group, gloo::rendezvous::Context& context,
                            const std::shared_ptr<gloo::rendezvous::Store>& store,
                            std::shared_ptr<gloo::transport::Device> device,
                            Site site = Site::Here()) {
  if (!group.watched()) {
    gloo_internal::Connect(context, store, device);
    return;
  }
  Connecting connecting(group, gloo_internal::IfChosen(context.getTimeout()), site);
  gloo_internal::RunIn(connecting, [&] { gloo_internal::Connect(context, store, device); });
}

inline void Allreduce(Group& group, const gloo::AllreduceOptions& options,
                      Site site = Site::Here()) {
  gloo_internal::Watch(group, Operation::kAllReduce, gloo::allreduce, options, site);
}

inline void Allgather(Group& group, gloo::AllgatherOptions& options, Site site = Site::Here()) {
  gloo_internal::Watch(group, Operation::kAllGather, gloo::allgather, options, site);
}

inline void Allgatherv(Group& group, gloo::AllgathervOptions& options, Site site = Site::Here()) {
  gloo_internal::Watch(group, Operation::kAllGather, gloo::allgatherv, options, site);
}

inline void Alltoall(Group& group, gloo::AlltoallOptions& options, Site site = Site::Here()) {
  gloo_internal::Watch(group, Operation::kAllToAll, gloo::alltoall, options, site);
}

inline void Alltoallv(Group& group, gloo::AlltoallvOptions& options, Site site = Site::Here()) {
  gloo_internal::Watch(group, Operation::kAllToAll, gloo::alltoallv, options, site);
}

inline void Barrier(Group& group, gloo::BarrierOptions& options, Site site = Site::Here()) {
  gloo_internal::Watch(group, Operation::kBarrier, gloo::barrier, options, site);
}

inline void Broadcast(Group& group, gloo::BroadcastOptions& options, Site site = Site::Here()) {
  gloo_internal::Watch(group, Operation::kBroadcast, gloo::broadcast, options, site);
}

inline void Gather(Group& group, gloo::GatherOptions& options, Site site = Site::Here()) {
  gloo_internal::Watch(group, Operation::kGather, gloo::gather, options, site);
}

#if __has_include(<gloo/gatherv.h>)
inline void Gatherv(Group& group, gloo::GathervOptions& options, Site site = Site::Here()) {
  gloo_internal::Watch(group, Operation::kGather, gloo::gatherv, options, site);
}
#endif

inline void Reduce(Group& group, gloo::ReduceOptions& options, Site site = Site::Here()) {
  gloo_internal::Watch(group, Operation::kReduce, gloo::reduce, options, site);
}

inline void Scatter(Group& group, gloo::ScatterOptions& options, Site site = Site::Here()) {
  gloo_internal::Watch(group, Operation::kScatter, gloo::scatter, options, site);
}

}  // namespace hangdog

#endif  // HANGDOG_GLOO_H_
