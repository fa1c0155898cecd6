#include <atomic>
#include <utility>

#include "hangdog/v1/coordinator.grpc.pb.h"
#include "server/rpc/services.h"

namespace hangdog::rpc {
namespace {

// Reads a report, writes its response, and so on. It needs no thread while it waits.
class WatchStream final : public grpc::ServerBidiReactor<v1::WatchRequest, v1::WatchResponse> {
 public:
  WatchStream(jobs::JobRegistry& registry, const grpc::Status& access) : registry_(registry) {
    if (access.ok()) {
      StartRead(&*report_);
    } else {
      Finish(access);
    }
  }

  void OnReadDone(bool ok) override {
    const bool opens_stream = job_ == nullptr;
    const absl::Status status = ok ? FindJob() : absl::OkStatus();
    Stage busy = Stage::kBusy;
    if (!ok || !status.ok() || !stage_->compare_exchange_strong(busy, Stage::kAwaitsResponse)) {
      Finish(ToGrpc(status));
      return;
    }
    job_->Report(std::exchange(report_, {}), opens_stream,
                 [this, stage = stage_](absl::StatusOr<v1::WatchResponse> response) {
                   // Otherwise the stream is finished, and may be gone.
                   Stage awaiting = Stage::kAwaitsResponse;
                   if (stage->compare_exchange_strong(awaiting, Stage::kBusy)) {
                     Send(std::move(response));
                   }
                 });
  }

  void OnWriteDone(bool ok) override {
    response_ = {};
    if (ok) {
      StartRead(&*report_);
    } else {
      Finish(grpc::Status::OK);
    }
  }

  // No read or write is there to fail while a response is awaited, and at shutdown none would come.
  void OnCancel() override {
    if (stage_->exchange(Stage::kCancelled) == Stage::kAwaitsResponse)
      Finish(grpc::Status::CANCELLED);
  }

  void OnDone() override {
    // gRPC calls this after OnCancel, but TSan cannot see that without this load.
    stage_->load();
    delete this;
  }

 private:
  enum class Stage : uint8_t { kBusy, kAwaitsResponse, kCancelled };

  absl::Status FindJob() {
    const std::string name = report_->job().empty() ? jobs::kDefaultJob : report_->job();
    if (job_ != nullptr) {
      if (name == job_->name() && report_->agent() == agent_) return absl::OkStatus();
      return absl::InvalidArgumentError("a stream is for one agent of one job");
    }
    absl::StatusOr<std::shared_ptr<jobs::Job>> job = registry_.Open(name);
    if (!job.ok()) return job.status();
    job_ = *std::move(job);
    agent_ = report_->agent();
    return absl::OkStatus();
  }

  void Send(absl::StatusOr<v1::WatchResponse> response) {
    if (!response.ok()) {
      Finish(ToGrpc(response.status()));
      return;
    }
    response_ = *std::move(response);
    StartWrite(&response_);
  }

  const std::shared_ptr<std::atomic<Stage>> stage_ =
      std::make_shared<std::atomic<Stage>>(Stage::kBusy);
  jobs::JobRegistry& registry_;
  std::shared_ptr<jobs::Job> job_;
  std::string agent_;
  membership::Report report_;
  v1::WatchResponse response_;
};

class WatchService final : public v1::CoordinatorService::CallbackService {
 public:
  explicit WatchService(const Services& services) : services_(services) {}

  grpc::ServerBidiReactor<v1::WatchRequest, v1::WatchResponse>* WatchHost(
      grpc::CallbackServerContext* context) override {
    return new WatchStream(services_.registry, services_.CheckToken(*context));
  }

 private:
  const Services& services_;
};

}  // namespace

void AddWatchService(Services& services) {
  services.all.push_back(std::make_shared<WatchService>(services));
}

}  // namespace hangdog::rpc
