// Sums a vector over several processes with NCCL, on one GPU each. To see a fault traced:
//
//   hangdog run -- ./nccl_all_reduce --ranks=2 --fault=stuck
#include <cuda_runtime.h>
#include <hangdog/nccl.h>
#include <hangdog/nccl_store.h>

#include <chrono>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "launch.h"

namespace {

constexpr int kElements = 1024;

void Check(cudaError_t result) {
  if (result != cudaSuccess) {
    throw std::runtime_error(std::string("CUDA error: ") + cudaGetErrorString(result));
  }
}

void Check(ncclResult_t result) {
  if (result != ncclSuccess) {
    throw std::runtime_error(std::string("NCCL error: ") + ncclGetErrorString(result));
  }
}

// Rank 0 makes it, and the others read it from a file.
ncclUniqueId ShareId(const example::Job& job) {
  const std::string path = job.folder + "/id";
  ncclUniqueId id{};
  if (job.rank == 0) {
    Check(ncclGetUniqueId(&id));
    std::ofstream(path + ".new", std::ios::binary).write(id.internal, sizeof id.internal);
    std::filesystem::rename(path + ".new", path);
  }
  while (!std::ifstream(path, std::ios::binary).read(id.internal, sizeof id.internal)) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return id;
}

void Train(const example::Job& job) {
  hangdog::Rank rank(job.rank, job.size, job.name());
  int gpus = 0;
  Check(cudaGetDeviceCount(&gpus));
  Check(cudaSetDevice(job.rank % gpus));
  example::BeforeConnecting(job);

  ncclComm_t communicator = nullptr;
  if (job.url.empty()) {
    Check(hangdog::NcclCommInitRank(rank, &communicator, job.size, ShareId(job), job.rank));
  } else {
    const auto store = hangdog::Store::Join(rank, job.url, job.rank, job.size);
    Check(hangdog::NcclCommInitRank(rank, &communicator, job.size, store, "world", job.rank));
  }
  cudaStream_t stream = nullptr;
  Check(cudaStreamCreate(&stream));
  void* buffer = nullptr;
  Check(cudaMalloc(&buffer, kElements * sizeof(float)));

  for (int step = 1; step <= example::kSteps; ++step) {
    std::vector<float> gradients(kElements, static_cast<float>(step));
    Check(cudaMemcpy(buffer, gradients.data(), kElements * sizeof(float), cudaMemcpyHostToDevice));
    if (example::BeforeAllReduce(job, step)) {
      // NCCL only queues the call, so the guard must last until the stream has run it.
      const hangdog::Call call(rank, {hangdog::Operation::kAllReduce, kElements, "float32"});
      Check(ncclAllReduce(buffer, buffer, kElements, ncclFloat, ncclSum, communicator, stream));
      Check(cudaStreamSynchronize(stream));
    }
    Check(cudaMemcpy(gradients.data(), buffer, sizeof(float), cudaMemcpyDeviceToHost));
    if (job.rank == 0) std::printf("step %d: sum %g\n", step, gradients[0]);
  }
  Check(cudaFree(buffer));
  Check(cudaStreamDestroy(stream));
  Check(ncclCommDestroy(communicator));
}

}  // namespace

int main(int argc, char** argv) { return example::Launch(argc, argv, Train); }
