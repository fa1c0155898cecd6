// Passes NCCL's unique id from rank to rank through a hangdog::Store.
#ifndef HANGDOG_NCCL_STORE_H_
#define HANGDOG_NCCL_STORE_H_

#include <nccl.h>

#include <cstring>
#include <string>

#include "hangdog/hangdog.h"
#include "hangdog/nccl.h"
#include "hangdog/store.h"

namespace hangdog {

// Rank 0 of the communicator makes the id, and the others wait for it. Each communicator that meets
// in one store needs a name of its own. If rank 0 fails it returns NCCL's error, and the others
// return ncclSystemError. Throws StoreError.
inline ncclResult_t NcclShareUniqueId(const Store& store, const std::string& name, int rank,
                                      ncclUniqueId* id) {
  if (id == nullptr || rank < 0) return ncclInvalidArgument;
  const std::string key = "nccl/" + name;
  if (rank == 0) {
    const ncclResult_t result = ncclGetUniqueId(id);
    store.Set(key, {id->internal, result == ncclSuccess ? sizeof id->internal : 0});
    return result;
  }
  const std::string bytes = store.Get(key);
  if (bytes.size() != sizeof id->internal) return ncclSystemError;
  std::memcpy(id->internal, bytes.data(), bytes.size());
  return ncclSuccess;
}

// NcclShareUniqueId and then ncclCommInitRank, as one watched wait.
inline ncclResult_t NcclCommInitRank(Group& group, ncclComm_t* communicator, int size,
                                     const Store& store, const std::string& name, int rank,
                                     Site site = Site::Here()) {
  Connecting connecting(group, {}, site);
  try {
    ncclUniqueId id{};
    ncclResult_t result = NcclShareUniqueId(store, name, rank, &id);
    if (result == ncclSuccess) result = ncclCommInitRank(communicator, size, id, rank);
    if (result != ncclSuccess) connecting.Fail("NCCL error", ncclGetErrorString(result));
    return result;
  } catch (const StoreError& error) {
    connecting.Fail(error);
    throw;
  }
}

}  // namespace hangdog

#endif  // HANGDOG_NCCL_STORE_H_
