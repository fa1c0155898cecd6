#include "server/jobs/switchboard.h"

#include "common/rpc/calls.h"
#include "common/rpc/limits.h"

namespace hangdog::jobs {

Switchboard::~Switchboard() {
  for (const auto& [name, job] : jobs_) job->HangUp(*line_);
}

void Switchboard::Call(v1::CallRequest call) {
  absl::Status status = CheckCall(call);
  if (status.ok() && !jobs_.contains(call.job())) {
    absl::StatusOr<std::shared_ptr<Job>> job = hub_.Open(call.job());
    status = job.status();
    if (job.ok()) jobs_[call.job()] = *std::move(job);
  }
  if (status.ok()) {
    Job& job = *jobs_[call.job()];
    job.Call(std::move(call), line_);
  } else if (!call.has_leave()) {
    line_->Send(FaultAnswer(call, status));
  }
}

}  // namespace hangdog::jobs
