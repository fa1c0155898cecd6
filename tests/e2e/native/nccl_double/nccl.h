// As much of NCCL as hangdog's headers use. Its ranks never meet.
#ifndef HANGDOG_TESTS_E2E_NATIVE_NCCL_DOUBLE_NCCL_H_
#define HANGDOG_TESTS_E2E_NATIVE_NCCL_DOUBLE_NCCL_H_

#include <unistd.h>

#include <cstdlib>
#include <cstring>

// NOLINTBEGIN(readability-identifier-naming, performance-enum-size): NCCL's names.
enum ncclResult_t { ncclSuccess, ncclSystemError, ncclInvalidArgument };
using ncclComm_t = void*;
struct ncclUniqueId {
  char internal[128];
};

// The id is zeros, and last the id of the process that made it.
inline ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  if (std::getenv("NCCL_DOUBLE_FAILS") != nullptr) return ncclInvalidArgument;
  const pid_t pid = getpid();
  *id = {};
  std::memcpy(id->internal + sizeof id->internal - sizeof pid, &pid, sizeof pid);
  return ncclSuccess;
}

inline ncclResult_t ncclCommInitRank(ncclComm_t* /*comm*/, int size, ncclUniqueId /*id*/,
                                     int rank) {
  if (rank >= size) return ncclInvalidArgument;
  pause();
  return ncclSuccess;
}

inline const char* ncclGetErrorString(ncclResult_t /*result*/) { return "invalid argument"; }
// NOLINTEND(readability-identifier-naming, performance-enum-size)

#endif  // HANGDOG_TESTS_E2E_NATIVE_NCCL_DOUBLE_NCCL_H_
