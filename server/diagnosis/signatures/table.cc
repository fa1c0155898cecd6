// To teach hangdog a new wording, add it here, and a real example to signatures_test.cc. A phrase
// takes in whatever else of its message would match, so that one message counts once.
#include <vector>

#include "proto/util/vocabulary.h"
#include "server/diagnosis/signatures/backends.h"
#include "server/diagnosis/signatures/signatures.h"

namespace hangdog::signatures {
namespace {

Signature InvalidOrdinal() {
  return {Cause::kInvalidOrdinal,
          Stage::kMistake,
          kind::kInvalidDevice,
          false,
          "asked for a GPU that does not exist",
          {"Start no more processes than there are GPUs: lower --gpus or --nproc_per_node to the "
           "number that nvidia-smi -L lists.",
           "GPUs count from 0, and CUDA_VISIBLE_DEVICES or a container may hide some."},
          {{"error: invalid device ordinal"},
           {"cuda runtime error (", R"(\d+\) : invalid device ordinal)"},
           {"Cuda failure", R"(\d* 'invalid device ordinal)"},
           {"AssertionError: Invalid device id"},
           {"is out of range. Please use a device index less than"},
           {"Attempting to deserialize object on CUDA device", R"(\d+ but)"}},
          {{"invalid device ordinal"}, {"CUDA_ERROR_INVALID_DEVICE"}}};
}

Signature DuplicateGpu() {
  return {Cause::kDuplicateGpu,
          Stage::kMistake,
          kind::kInvalidDevice,
          false,
          "shared a GPU with another rank, which NCCL does not allow",
          {"Give each rank its own GPU: call torch.cuda.set_device(local_rank) before "
           "init_process_group, and start no more processes than there are GPUs."},
          {{"Duplicate GPU detected"}, {"Multiple Ranks are using the same GPU"}}};
}

Signature MissingMainGuard() {
  return {Cause::kMissingMainGuard,
          Stage::kMistake,
          kind::kLaunchFailed,
          false,
          "ran the script's start-up code again while importing it",
          {"Each new process imports the script. Put the code that starts the training under "
           "if __name__ == \"__main__\":"},
          {{"An attempt has been made to start a new process before"}}};
}

Signature Unpicklable() {
  return {Cause::kUnpicklable,
          Stage::kMistake,
          kind::kLaunchFailed,
          false,
          "could not pickle an object, as it must to start a child process",
          {"If this is a DataLoader, num_workers=0 avoids it.",
           "To keep the child processes, open files, databases and locks inside them (on first use "
           "in __getitem__, not in __init__), and define functions and classes at the top level of "
           "a .py file."},
          {},
          {{"can't pickle"},
           {"Can't pickle"},
           {"cannot pickle"},
           {"Can't get local object"},
           {"Can't get attribute", R"('[\w.]+' on <module '__main__' \()"},
           {"cannot serialize '_io."},
           {"pointers cannot be pickled"},
           {"objects cannot be pickled"},
           {"should only be shared between processes through inheritance"}}};
}

Signature PortInUse() {
  return {Cause::kPortInUse,
          Stage::kMistake,
          kind::kRendezvous,
          false,
          "could not listen on the master port, which another program holds",
          {"End the earlier run that holds the port, or choose another with MASTER_PORT or "
           "torchrun's --master_port, such as 29501."},
          {{"RuntimeError: Address already in use"},
           {"RuntimeError: Only one usage of each socket address"}},
          {{"The server socket has failed to listen on any local network address",
            R"(.*?(?:ddress already in use|EADDRINUSE|10048))"}}};
}

Signature UnusedParameters() {
  return {Cause::kUnusedParameters,
          Stage::kMistake,
          kind::kMismatch,
          false,
          "left some of a DDP model's parameters without a gradient",
          {"Make every parameter take part in the loss at every step, or pass "
           "find_unused_parameters=True to DistributedDataParallel."},
          {{"Expected to have finished reduction in the prior iteration"}}};
}

Signature SizeMismatch() {
  return {
      Cause::kSizeMismatch,
      Stage::kMistake,
      kind::kMismatch,
      false,
      "found that the ranks' tensors or calls differ",
      {"Every rank must build the same model and make the same collective calls, with tensors of "
       "the same size and dtype."},
      {{"op.preamble.length <="},
       {"Received data size doesn't match expected size"},
       {"DDP expects same model across all ranks"},
       {"appears not to match", "(?:sizes|strides) of the same param"},
       {"Detected mismatch between collectives on ranks"}}};
}

Signature CommitLimit() {
  return {
      Cause::kCommitLimit,
      Stage::kExhaustion,
      kind::kCommitLimit,
      false,
      "hit Windows' commit limit: RAM and the page file were used up",
      {"Every rank and DataLoader worker takes gigabytes just by importing torch: lower "
       "num_workers (try 1 or 0) and the number of processes.",
       "Or enlarge the page file, under Advanced system settings, Performance, Virtual memory."},
      // Without its number, the message is known only by its words, in the user's language.
      {{"WinError 1455", R"((?:\] (?:The paging file is too small|Die Auslagerungsdatei))?)"},
       {"(os error 1455)"},
       {"error code: <1455>"},
       {"[WinError 8]"},
       {"The paging file is too small",
        R"((?:for this operation to complete\. \(os error 1455)?)"}},
      {{"Die Auslagerungsdatei ist zu klein"},
       {"Le fichier de pagination est insuffisant"},
       {"El archivo de paginaci"},
       {"O arquivo de pagina"},
       {"Файл подкачки слишком мал"},
       {"\xD4\xE0\xE9\xEB \xEF\xEE\xE4\xEA\xE0\xF7\xEA\xE8"},  // Code page 1251.
       {"页面文件太小"},
       {"\xD2\xB3\xC3\xE6\xCE\xC4\xBC\xFE\xCC\xAB\xD0\xA1"},  // Code page 936.
       {"ページング ファイルが小さすぎる"},
       {"페이징 파일이 너무 작습니다"},
       {"Not enough memory resources are available"}}};
}

Signature ShmExhausted() {
  return {Cause::kShmExhausted,
          Stage::kExhaustion,
          kind::kShmExhausted,
          false,
          "ran out of shared memory (/dev/shm)",
          {"Docker gives a container only 64 MB: start it with --ipc=host or --shm-size=8g, or set "
           "shm_size: 8gb in the compose file.",
           "Otherwise lower num_workers or the batch size; num_workers=0 needs no shared memory."},
          {{"Unexpected bus error encountered in worker"},
           {"DataLoader worker (pid", R"(\d+\) is killed by signal: Bus error)"},
           {"unable to write to file", "(?:</torch_|: No space left on device)"},
           {"unable to resize file <", "(?:/torch_|filename not specified)"},
           {"unable to allocate shared memory(shm) for file"},
           {"unable to open shared memory object <", "[^:]*: No space left on device"},
           {"Error while creating shared memory segment"}}};
}

Signature GpuOutOfMemory() {
  return {Cause::kGpuOutOfMemory,
          Stage::kExhaustion,
          kind::kGpuOutOfMemory,
          false,
          "ran out of GPU memory",
          {"Lower the batch size (try half), or use smaller inputs, a smaller model or mixed "
           "precision.",
           "nvidia-smi shows whether another program holds memory on the same GPU."},
          {{"CUDA out of memory. Tried to allocate"},
           {"HIP out of memory. Tried to allocate"},
           {"CUDA error: out of memory"},
           {"cuda runtime error (2) : out of memory"},
           {"Cuda failure", R"(\d* 'out of memory)"},
           {"CUDA error: CUBLAS_STATUS_ALLOC_FAILED"}},
          {{"OutOfMemoryError", "(?:: (?:CUDA|HIP) out of memory)?"},
           {"CUDA out of memory"},
           {"CUDA ran out of memory"},
           {"CUDA_ERROR_OUT_OF_MEMORY"},
           {"CUDNN_STATUS_ALLOC_FAILED"}}};
}

Signature HostOutOfMemory() {
  return {
      Cause::kHostOutOfMemory,
      Stage::kExhaustion,
      kind::kHostOutOfMemory,
      false,
      "ran out of host memory (RAM)",
      {"Lower num_workers and the batch size, load less data at once, or give the job more RAM.",
       "If it ran for a long time first, look for something that grows, such as a list that "
       "keeps loss instead of loss.item()."},
      {{"DefaultCPUAllocator:",
        "(?:can't allocate memory|not enough memory)(?:: you tried to "
        R"(allocate \d+ bytes\. Error code 12 \(Cannot)?)"},
       {"instance of 'std::bad_alloc'", R"((?:what\(\): std::bad_alloc)?)"},
       {"Out of memory: Kill", "(?:ed)? process"},
       {"Memory cgroup out of memory", "(?:: Killed)?"},
       {"oom-kill event"},
       {"oom_kill event"},
       {"Reason: OOMKilled"},
       {"OOMKilled\": true"},
       {"crashed after using all available RAM"}},
      {{"MemoryError", "(?:: (?:std::bad_alloc|bad allocation))?"},
       {"ray.exceptions.OutOfMemoryError"},
       {"std::bad_alloc"},
       {"bad allocation"},
       {"Cannot allocate memory"}}};
}

Signature GpuError() {
  return {Cause::kGpuError,
          Stage::kFailure,
          kind::kGpuError,
          false,
          "hit an error on the GPU",
          {"Run again with CUDA_LAUNCH_BLOCKING=1 to get the true line; a device-side assert is "
           "usually a label or index out of range.",
           "If it always strikes the same GPU, look for Xid errors in dmesg."},
          {{"CUDA error:",
            "(?:device-side assert triggered|an illegal (?:memory access|instruction)|"
            "unspecified launch failure|misaligned address|uncorrectable (?:ECC|NVLink) error|"
            "the launch timed out)"}}};
}

Signature WorkerException() {
  return {Cause::kWorkerException,
          Stage::kFailure,
          kind::kWorkerDied,
          false,
          "got an exception from a DataLoader worker",
          {"The fault is in the dataset or collate_fn, or in one sample. With num_workers=0 it is "
           "raised in place, where a debugger can see it."},
          {},
          {{"in DataLoader worker process", R"(\d)"}}};
}

Signature WorkerDied() {
  return {Cause::kWorkerDied,
          Stage::kFailure,
          kind::kWorkerDied,
          false,
          "lost a DataLoader worker",
          {"Run with num_workers=0 to see the worker's own error.",
           "If that works, memory is the usual cause: lower num_workers, and in Docker start the "
           "container with --ipc=host or --shm-size=8g."},
          {{"DataLoader worker (pid",
            R"((?:\(s\))? [\d,]+\) (?:exited unexpectedly|is killed by signal(?:: Killed)?))"}}};
}

Signature CollectiveTimeout() {
  return {Cause::kCollectiveTimeout,
          Stage::kWaiting,
          kind::kCollectiveStalled,
          false,
          "timed out waiting for other ranks in a collective",
          {"A rank that reports a timeout is a victim: another one was stuck, slow or making a "
           "different call.",
           "Start the job with hangdog run -- COMMAND to learn which, and at what line."},
          {{"Timed out waiting", R"(\d+ms for (?:recv|send) operation)"},
           {"Application timeout caused pair closure"},
           {"Watchdog caught collective operation timeout"},
           {"failed to pass monitoredBarrier in", R"(\d)"},
           {"timed out in monitoredBarrier after", R"(\d)"}},
          {{"NCCL operation timed out"}, {"Operation timed out!"}}};
}

Signature RendezvousTimeout() {
  return {
      Cause::kRendezvousTimeout,
      Stage::kWaiting,
      kind::kRendezvous,
      false,
      "timed out waiting for other ranks to join",
      {"Check that as many ranks were started as WORLD_SIZE says, each with its own RANK and all "
       "with the same MASTER_ADDR and MASTER_PORT.",
       "A rank that failed or was slow before its first collective has the same effect."},
      {{"Timed out initializing process group in store based barrier"},
       {"seconds waiting for clients."},
       {"RendezvousTimeoutError"},
       {"timed out waiting for the others;"}},
      {{"wait timeout after", R"(\d+ms)"},
       {"Socket Timeout"},
       {"Wait timeout"},
       {"Timeout waiting for key"},
       {"connect() timed out."},
       {"The client socket has timed out after"}}};
}

Signature ConnectFailed() {
  return {Cause::kConnectFailed,
          Stage::kWaiting,
          kind::kRendezvous,
          false,
          "could not connect to another rank",
          {"Check that the other ranks are alive, and that no firewall stands between the hosts.",
           "With several network interfaces, name the right one in GLOO_SOCKET_IFNAME or "
           "NCCL_SOCKET_IFNAME. With a file:// store, delete the file that an earlier run left."},
          {{"Gloo connectFullMesh failed"},
           {"pair.cc:", R"(\d+\] connect \[)"},
           {"RendezvousConnectionError: The connection to the C10d store has failed"}},
          {{"The client socket has failed to connect to any network address"},
           {"timed out connecting:"},
           {"RuntimeError: Connection refused"},
           {"DistNetworkError: Connection refused"}}};
}

// Python's own ConnectionResetError and BrokenPipeError must not match: they are the user's.
Signature PeerLost() {
  return {Cause::kPeerLost,
          Stage::kEcho,
          kind::kRankExited,
          true,
          "lost the connection to another rank, which had ended",
          {"The rank that ended first has the real error: read the output of the other ranks and "
           "hosts, or start the job with hangdog run -- COMMAND."},
          {{"Connection closed by peer ["},
           {"pair.cc:",
            R"(\d+\] (?:Connection closed by peer|Read error|Socket (?:unexpectedly )?closed|)"
            R"(writev?|send|recv))"},
           {"Gloo connectFullMesh failed with", R"(\[[^\]]*\] (?:Connection closed|Read error))"},
           {"RuntimeError: Connection reset by peer"},
           {"RuntimeError: Broken pipe"},
           {"DistNetworkError:", "(?:Connection reset by peer|Broken pipe|An existing connection)"},
           {"') got error:", "(?:Connection reset by peer|Broken pipe)"},
           {"Failed to recv, got 0 bytes"},
           {"failed to recv, got 0 bytes"},
           {"Failed to send, sent 0 bytes"},
           {"successfully reached monitoredBarrier, but received errors"},
           {"ncclRemoteError"},
           {"remote process exited or there was a network error"},
           {"Connection closed by remote peer"}}};
}

}  // namespace

const std::vector<Signature>& AllSignatures() {
  static const auto* const kTable = new std::vector<Signature>{
      InvalidOrdinal(),  DuplicateGpu(),     MissingMainGuard(),  Unpicklable(),
      PortInUse(),       NoNccl(),           NoLibuv(),           NoGlooTransport(),
      NoSuchAdapter(),   UnusedParameters(), SizeMismatch(),      CommitLimit(),
      ShmExhausted(),    GpuOutOfMemory(),   HostOutOfMemory(),   GpuError(),
      WorkerException(), WorkerDied(),       CollectiveTimeout(), RendezvousTimeout(),
      ConnectFailed(),   PeerLost()};
  return *kTable;
}

}  // namespace hangdog::signatures
