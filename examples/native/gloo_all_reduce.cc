// Sums a vector over several processes with gloo. To see a fault traced:
//
//   hangdog run -- ./gloo_all_reduce --fault=skip
#include <gloo/math.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/transport/tcp/device.h>
#include <hangdog/gloo.h>
#include <hangdog/gloo_store.h>

#include <cstdio>
#include <memory>
#include <vector>

#include "launch.h"

namespace {

std::shared_ptr<gloo::rendezvous::Store> OpenStore(hangdog::Rank& rank, const example::Job& job) {
  if (job.url.empty()) return std::make_shared<gloo::rendezvous::FileStore>(job.folder);
  const auto store = hangdog::Store::Join(rank, job.url, job.rank, job.size);
  return std::make_shared<hangdog::GlooStore>(store);
}

void Train(const example::Job& job) {
  hangdog::Rank rank(job.rank, job.size, job.name());
  example::BeforeConnecting(job);

  gloo::transport::tcp::attr address;
  address.hostname = "127.0.0.1";
  const auto context = std::make_shared<gloo::rendezvous::Context>(job.rank, job.size);
  const auto store = OpenStore(rank, job);
  hangdog::ConnectFullMesh(rank, *context, store, gloo::transport::tcp::CreateDevice(address));

  for (int step = 1; step <= example::kSteps; ++step) {
    std::vector<float> gradients(1024, static_cast<float>(step));
    gloo::AllreduceOptions sum(context);
    sum.setOutput(gradients.data(), gradients.size());
    sum.setReduceFunction(
        static_cast<void (*)(void*, const void*, const void*, size_t)>(gloo::sum<float>));
    if (example::BeforeAllReduce(job, step)) hangdog::Allreduce(rank, sum);

    gloo::BarrierOptions end_of_step(context);
    hangdog::Barrier(rank, end_of_step);
    if (job.rank == 0) std::printf("step %d: sum %g\n", step, gradients[0]);
  }
}

}  // namespace

int main(int argc, char** argv) { return example::Launch(argc, argv, Train); }
