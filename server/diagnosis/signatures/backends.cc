#include "server/diagnosis/signatures/backends.h"

#include "proto/util/vocabulary.h"

namespace hangdog::signatures {

Signature NoNccl() {
  return {Cause::kNoNccl,
          Stage::kMistake,
          kind::kLaunchFailed,
          false,
          "asked for the NCCL backend, which this torch does not have",
          {"On Windows, torch has only gloo: change \"nccl\" to \"gloo\" in the call of "
           "init_process_group, or in the script's option for the backend.",
           "On Linux, NCCL comes with the CUDA builds of torch."},
          {{"Error: Distributed package doesn't have NCCL"}}};
}

Signature NoLibuv() {
  return {Cause::kNoLibuv,
          Stage::kMistake,
          kind::kRendezvous,
          false,
          "could not start torch's store, which wants libuv, and this torch was built without it",
          {"Set USE_LIBUV to 0 before the launch. In cmd: set USE_LIBUV=0. In PowerShell: "
           "$env:USE_LIBUV=0.",
           "torchrun ignores that setting, so start the ranks with torch.multiprocessing.spawn, or "
           "install a newer torch."},
          {{"Error: use_libuv was requested but PyTorch was buil"}}};
}

Signature NoGlooTransport() {
  return {Cause::kNoGlooTransport,
          Stage::kMistake,
          kind::kLaunchFailed,
          false,
          "could not start gloo, which has no working transport in this torch",
          {"Unset GLOO_DEVICE_TRANSPORT, if it is set.",
           "Otherwise install another version of torch: 2.8 for Windows has this fault, and 2.7.1 "
           "does not."},
          {{"(): unsupported gloo device"}}};
}

Signature NoSuchAdapter() {
  return {Cause::kNoSuchAdapter,
          Stage::kMistake,
          kind::kRendezvous,
          false,
          "was told to use a network adapter that this machine does not have",
          {"Unset GLOO_SOCKET_IFNAME, or set it to one of the names that hangdog doctor lists. A "
           "script that was written for Linux may set it to eth0 or lo, which Windows lacks."},
          {{"Unable to find address for:"}}};
}

}  // namespace hangdog::signatures
