#include <utility>

#include "hangdog/v1/coordinator.grpc.pb.h"
#include "server/hub/hub.h"
#include "server/rpc/services.h"

namespace hangdog::rpc {
namespace {

// Reads a report, writes its answer, and so on. It needs no thread while it waits.
class WatchStream final : public grpc::ServerBidiReactor<v1::WatchRequest, v1::WatchResponse> {
 public:
  WatchStream(hub::Hub& hub, const grpc::Status& admission) : hub_(hub) {
    if (admission.ok()) {
      StartRead(&report_);
    } else {
      Finish(admission);
    }
  }

  void OnReadDone(bool ok) override {
    absl::StatusOr<v1::WatchResponse> response = ok ? Answer() : v1::WatchResponse();
    if (!ok || !response.ok()) {
      Finish(ToGrpc(response.status()));
      return;
    }
    response_ = *std::move(response);
    StartWrite(&response_);
  }

  void OnWriteDone(bool ok) override {
    if (ok) {
      StartRead(&report_);
    } else {
      Finish(grpc::Status::OK);
    }
  }

  void OnDone() override { delete this; }

 private:
  absl::StatusOr<v1::WatchResponse> Answer() {
    const std::string name = report_.job().empty() ? hub::kDefaultJob : report_.job();
    const bool opens_stream = job_ == nullptr;
    if (opens_stream) {
      absl::StatusOr<std::shared_ptr<hub::Job>> job = hub_.Open(name);
      if (!job.ok()) return job.status();
      job_ = *std::move(job);
      agent_ = report_.agent();
    } else if (name != job_->name() || report_.agent() != agent_) {
      return absl::InvalidArgumentError("a stream is for one agent of one job");
    }
    return job_->Report(std::exchange(report_, {}), opens_stream);
  }

  hub::Hub& hub_;
  std::shared_ptr<hub::Job> job_;
  std::string agent_;
  v1::WatchRequest report_;
  v1::WatchResponse response_;
};

class WatchService final : public v1::CoordinatorService::CallbackService {
 public:
  WatchService(hub::Hub& hub, const Gate& gate) : hub_(hub), gate_(gate) {}

  grpc::ServerBidiReactor<v1::WatchRequest, v1::WatchResponse>* Watch(
      grpc::CallbackServerContext* context) override {
    return new WatchStream(hub_, gate_.Check(*context));
  }

 private:
  hub::Hub& hub_;
  const Gate& gate_;
};

}  // namespace

ServicePointer MakeWatchService(hub::Hub& hub, const Gate& gate) {
  return std::make_shared<WatchService>(hub, gate);
}

}  // namespace hangdog::rpc
