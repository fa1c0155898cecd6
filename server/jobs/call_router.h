// Takes the rendezvous calls that come by one stream to their jobs.
#ifndef HANGDOG_SERVER_JOBS_CALL_ROUTER_H_
#define HANGDOG_SERVER_JOBS_CALL_ROUTER_H_

#include <map>
#include <memory>
#include <string>
#include <utility>

#include "common/rpc/limits.h"
#include "server/jobs/job_registry.h"

namespace hangdog::jobs {

// Not thread-safe.
class CallRouter {
 public:
  CallRouter(JobRegistry& registry, std::shared_ptr<rendezvous::Responder> responder)
      : registry_(registry), responder_(std::move(responder)) {}
  CallRouter(const CallRouter&) = delete;
  CallRouter& operator=(const CallRouter&) = delete;
  // Withdraws the calls that still wait.
  ~CallRouter() {
    for (const auto& [name, job] : jobs_) job->Disconnect(*responder_);
  }

  void Call(v1::CallRequest call) {
    absl::Status status = CheckCall(call);
    if (status.ok() && !jobs_.contains(call.job())) {
      absl::StatusOr<std::shared_ptr<Job>> job = registry_.Open(call.job());
      status = job.status();
      if (job.ok()) jobs_[call.job()] = *std::move(job);
    }
    if (status.ok()) {
      Job& job = *jobs_[call.job()];
      job.Call(std::move(call), responder_);
    } else if (!call.has_leave()) {
      v1::CallResponse refusal = FaultAnswer(call, status);
      responder_->Send({&refusal, 1});
    }
  }

 private:
  JobRegistry& registry_;
  std::shared_ptr<rendezvous::Responder> responder_;
  // Held, so that none expires while its ranks may call again.
  std::map<std::string, std::shared_ptr<Job>> jobs_;
};

}  // namespace hangdog::jobs

#endif  // HANGDOG_SERVER_JOBS_CALL_ROUTER_H_
