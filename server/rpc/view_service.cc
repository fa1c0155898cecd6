#include <utility>

#include "hangdog/v1/view.grpc.pb.h"
#include "server/jobs/hub_source.h"
#include "server/rpc/services.h"

namespace hangdog::rpc {
namespace {

template <typename Message>
grpc::Status Deliver(absl::StatusOr<Message> result, Message* to) {
  if (!result.ok()) return ToGrpc(result.status());
  *to = *std::move(result);
  return grpc::Status::OK;
}

// Its calls may block, so they run on threads that no agent's report has to wait for.
class ViewService final : public v1::ViewService::Service {
 public:
  ViewService(jobs::Hub& hub, const Gate& gate) : source_(hub), gate_(gate) {}

  grpc::Status ListJobs(grpc::ServerContext* context, const v1::ListJobsRequest* /*request*/,
                        v1::ListJobsResponse* response) override {
    if (grpc::Status admission = gate_.Check(*context); !admission.ok()) return admission;
    return Deliver(source_.ListJobs(), response);
  }

  grpc::Status GetJob(grpc::ServerContext* context, const v1::GetJobRequest* request,
                      v1::GetJobResponse* response) override {
    if (grpc::Status admission = gate_.Check(*context); !admission.ok()) return admission;
    return Deliver(source_.GetJob(request->job()), response->mutable_job());
  }

  grpc::Status GetIncident(grpc::ServerContext* context, const v1::GetIncidentRequest* request,
                           v1::GetIncidentResponse* response) override {
    if (grpc::Status admission = gate_.Check(*context); !admission.ok()) return admission;
    return Deliver(source_.GetIncident(request->job(), request->number()),
                   response->mutable_incident());
  }

  grpc::Status TakeStacks(grpc::ServerContext* context, const v1::TakeStacksRequest* request,
                          v1::TakeStacksResponse* response) override {
    if (grpc::Status admission = gate_.Check(*context); !admission.ok()) return admission;
    return Deliver(source_.TakeStacks(request->job(), [&] { return context->IsCancelled(); }),
                   response);
  }

 private:
  status::HubSource source_;
  const Gate& gate_;
};

}  // namespace

ServicePointer MakeViewService(jobs::Hub& hub, const Gate& gate) {
  return std::make_shared<ViewService>(hub, gate);
}

}  // namespace hangdog::rpc
