// NCCL's collectives, sends and groups, from the call to the kernel.
#include <algorithm>
#include <list>
#include <optional>
#include <utility>

#include "tests/doubles/gpu_settings.h"
#include "tests/doubles/stand_in/call.h"
#include "tests/doubles/stand_in/communicator.h"

namespace hangdog::doubles {
namespace {

// The calls of one ncclGroupEnd on one communicator, which run together.
struct Kernel {
  std::vector<Call> calls;
  // Read at the call, so that a test can change them from one call to the next.
  bool link_is_down = Setting("FAKE_NCCL_LINK_IS_DOWN", 0) != 0;
  bool loses_connection = Setting("FAKE_NCCL_LOSES_CONNECTION", 0) != 0;
  bool hides_broadcasts = Setting("FAKE_NCCL_HIDES_BROADCASTS", 0) != 0;
  bool queues_late = Setting("FAKE_NCCL_QUEUES_LATE", 0) != 0;
  bool drops_a_stop = Setting("FAKE_NCCL_DROPS_A_STOP", 0) != 0;

  Communicator& comm() const { return *calls.front().comm; }

  std::vector<Profiler::Handle> ReportQueued() const {
    return comm().profiler.ReportQueued(calls, hides_broadcasts);
  }
};

struct UnfinishedCall {
  Call call;
  std::vector<Profiler::Handle> channels;
  std::optional<RunningCall> running;
};

thread_local int group_depth = 0;
thread_local std::vector<Call> grouped_calls;

void Advance(std::list<UnfinishedCall>& unfinished) {
  for (auto each = unfinished.begin(); each != unfinished.end();) {
    const auto precedes = [&](const UnfinishedCall& other) {
      return MustFollow(each->call, other.call);
    };
    if (!each->running && std::none_of(unfinished.begin(), each, precedes)) {
      each->running.emplace(each->call);
    }
    if (each->running && each->running->Progress()) {
      each->call.comm->profiler.StopKernel(each->channels);
      each = unfinished.erase(each);
    } else {
      ++each;
    }
  }
}

// Runs on the stream's thread.
void Execute(const Kernel& kernel, const std::vector<Profiler::Handle>& queued) {
  Communicator& comm = kernel.comm();
  std::list<UnfinishedCall> unfinished;
  for (size_t i = 0; i < kernel.calls.size(); ++i) {
    unfinished.push_back({kernel.calls[i], comm.profiler.StartKernel(kernel.calls[i], queued[i])});
  }
  std::vector<Profiler::Handle>& channels = unfinished.front().channels;
  if (kernel.drops_a_stop && !channels.empty()) channels.pop_back();
  if (kernel.loses_connection) comm.state = kNcclRemoteError;
  SleepUntil([&] {
    if (comm.aborted) return true;
    if (!kernel.link_is_down && !kernel.loses_connection) Advance(unfinished);
    return unfinished.empty();
  });
}

void QueueKernel(const Kernel& kernel, Stream& stream) {
  Communicator& comm = kernel.comm();
  const std::scoped_lock lock(comm.launch_mutex);
  stream.WaitFor(comm.last_kernel);
  if (kernel.queues_late) {
    stream.Run([kernel] { Execute(kernel, kernel.ReportQueued()); });
  } else {
    stream.Run([kernel, queued = kernel.ReportQueued()] { Execute(kernel, queued); });
  }
  comm.last_kernel = stream.Mark();
}

void LaunchKernels(std::vector<Call> calls) {
  while (!calls.empty()) {
    const Communicator* comm = calls.front().comm;
    const auto others = std::ranges::stable_partition(calls, [&](const Call& call) {
                          return call.comm == comm;
                        }).begin();
    Kernel kernel = {.calls = {calls.begin(), others}};
    calls.erase(calls.begin(), others);
    Stream& stream = Stream::From(kernel.calls.front().stream);
    // A graph's calls are reported at each replay, from a host function on the stream.
    kernel.queues_late |= stream.capture() != nullptr;
    stream.Submit([kernel](Stream& target) { QueueKernel(kernel, target); });
  }
}

void LaunchGroup(std::vector<Call> calls) {
  if (calls.empty()) return;
  Profiler& profiler = calls.front().comm->profiler;
  Profiler::Handle api_group = profiler.StartApiGroup();
  for (const Call& call : calls) {
    const bool captured = Stream::From(call.stream).capture() != nullptr;
    call.comm->profiler.ReportApiCall(api_group, call, captured);
  }
  profiler.ReportGroupEnd(api_group);
  std::erase_if(calls, [](const Call& call) { return call.count == 0; });
  SpinUntil([&] {
    bool connected = true;
    for (const Call& call : calls) connected &= call.comm->aborted || Connect(call);
    return connected;
  });
  LaunchKernels(std::move(calls));
  profiler.Stop(api_group);
}

int AddCall(const Call& call) {
  if (call.comm == nullptr || call.comm->state != kSuccess || call.rank < 0 ||
      call.rank >= call.comm->size || call.datatype >= kDatatypeCount ||
      call.reduce_op >= kReduceOpCount) {
    return kNcclInvalidArgument;
  }
  grouped_calls.push_back(call);
  if (group_depth == 0) LaunchGroup(std::exchange(grouped_calls, {}));
  return kSuccess;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-non-const-parameter)
extern "C" {

int ncclGroupStart() {
  ++group_depth;
  return kSuccess;
}

int ncclGroupEnd() {
  if (group_depth == 0) return kNcclInvalidUsage;
  if (--group_depth == 0) LaunchGroup(std::exchange(grouped_calls, {}));
  return kSuccess;
}

// Takes an ncclSimInfo_t, and launches nothing.
int ncclGroupSimulateEnd(void* info) {
  PutField(info, 16, 1.0F);  // estimatedTime
  grouped_calls.clear();
  return ncclGroupEnd();
}

int ncclAllReduce(const char* input, char* output, size_t count, int type, int op,
                  Communicator* comm, void* stream) {
  return AddCall({Function::kAllReduce, comm, stream, input, output, count, type, 0, op});
}

int ncclBroadcast(const char* input, char* output, size_t count, int type, int root,
                  Communicator* comm, void* stream) {
  return AddCall({Function::kBroadcast, comm, stream, input, output, count, type, root});
}

int ncclBcast(char* buffer, size_t count, int type, int root, Communicator* comm, void* stream) {
  return ncclBroadcast(buffer, buffer, count, type, root, comm, stream);
}

int ncclReduce(const char* input, char* output, size_t count, int type, int op, int root,
               Communicator* comm, void* stream) {
  return AddCall({Function::kReduce, comm, stream, input, output, count, type, root, op});
}

int ncclAllGather(const char* input, char* output, size_t count, int type, Communicator* comm,
                  void* stream) {
  return AddCall({Function::kAllGather, comm, stream, input, output, count, type});
}

int ncclReduceScatter(const char* input, char* output, size_t count, int type, int op,
                      Communicator* comm, void* stream) {
  return AddCall({Function::kReduceScatter, comm, stream, input, output, count, type, 0, op});
}

int ncclSend(const char* input, size_t count, int type, int peer, Communicator* comm,
             void* stream) {
  return AddCall({Function::kSend, comm, stream, input, nullptr, count, type, peer});
}

int ncclRecv(char* output, size_t count, int type, int peer, Communicator* comm, void* stream) {
  return AddCall({Function::kRecv, comm, stream, nullptr, output, count, type, peer});
}

int ncclAlltoAll(const char* input, char* output, size_t count, int type, Communicator* comm,
                 void* stream) {
  const size_t bytes = count * DatatypeOf(type).width;
  ncclGroupStart();
  for (int peer = 0; peer < comm->size; ++peer) {
    ncclSend(input + peer * bytes, count, type, peer, comm, stream);
    ncclRecv(output + peer * bytes, count, type, peer, comm, stream);
  }
  return ncclGroupEnd();
}

int ncclGather(const char* input, char* output, size_t count, int type, int root,
               Communicator* comm, void* stream) {
  ncclGroupStart();
  ncclSend(input, count, type, root, comm, stream);
  for (int peer = 0; peer < comm->size && comm->rank == root; ++peer) {
    ncclRecv(output + peer * count * DatatypeOf(type).width, count, type, peer, comm, stream);
  }
  return ncclGroupEnd();
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming, readability-non-const-parameter)

}  // namespace hangdog::doubles
