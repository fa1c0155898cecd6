// A watched ncclCommInitRank. NCCL tells its profiler plugin nothing until all ranks have met, so
// only this can show who is missing.
#ifndef HANGDOG_NCCL_H_
#define HANGDOG_NCCL_H_

#include <nccl.h>

#include "hangdog/hangdog.h"

namespace hangdog {

// Takes the group that stands for the communicator, then NCCL's own arguments. Do not call it
// between ncclGroupStart and ncclGroupEnd, where NCCL returns before the ranks have met.
inline ncclResult_t NcclCommInitRank(Group& group, ncclComm_t* communicator, int size,
                                     ncclUniqueId id, int rank, Site site = Site::Here()) {
  Connecting connecting(group, {}, site);
  const ncclResult_t result = ncclCommInitRank(communicator, size, id, rank);
  if (result != ncclSuccess) connecting.Fail("NCCL error", ncclGetErrorString(result));
  return result;
}

}  // namespace hangdog

#endif  // HANGDOG_NCCL_H_
