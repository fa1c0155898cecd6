// Turns NCCL's callbacks into the probe's events. Once a communicator is open, nothing here blocks,
// allocates or calls CUDA.
//
// A communicator's API events come from one thread at a time. Its calls may be queued by another,
// and their kernels reported by a third, earlier or later and in any order.
#ifndef HANGDOG_CLIENT_RANK_NCCL_RECORDER_H_
#define HANGDOG_CLIENT_RANK_NCCL_RECORDER_H_

#include <cstddef>
#include <cstdint>

#include "proto/util/signature.h"

namespace hangdog::nccl {

struct Communicator;

// From NCCL's names. `rank` is the root or the peer. An unknown function has no operation.
CallSignature Describe(const char* function, const char* datatype, size_t count, int rank = 0);

// Null if the process is not watched, or has too many.
Communicator* Open();
// Only the first call counts. `size` is 0 if it is unknown.
void Identify(Communicator& communicator, uint64_t hash, int rank, int size, bool has_api_events);
void Close(Communicator& communicator);

// The functions that return a pointer give the handle of the event, which is never null, since
// NCCL would then leave out the events below it.

void* BeginApiGroup(Communicator& communicator);
// A call as the program made it, before NCCL has turned it into work for the GPU.
void* AnnounceCall(Communicator& communicator, void* api_group, CallSignature call);
void BeginLaunch(void* api_group);
void* BeginBatch(Communicator& communicator);
// `channels` is how many kernels will report it; 0 if that is unknown.
void* QueueCall(Communicator& communicator, const CallSignature& call, int channels);
void* BeginKernel(void* call);
void* IgnoreEvent();
void EndEvent(void* handle);

}  // namespace hangdog::nccl

#endif  // HANGDOG_CLIENT_RANK_NCCL_RECORDER_H_
