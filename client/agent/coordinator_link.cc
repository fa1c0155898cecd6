#include "client/agent/coordinator_link.h"

#include <utility>

#include "grpcpp/channel.h"
#include "hangdog/v1/coordinator.grpc.pb.h"

namespace hangdog::agent {
namespace {

class GrpcLink final : public CoordinatorLink {
 public:
  explicit GrpcLink(Dial dial) : dial_(std::move(dial)) {}

  ~GrpcLink() override {
    if (stream_ == nullptr) return;
    context_->TryCancel();
    stream_->Finish();
  }

  absl::StatusOr<v1::WatchResponse> Exchange(const v1::WatchRequest& request) override {
    if (stream_ == nullptr) {
      connection_ = dial_();
      if (!connection_.ok()) return connection_.status();
      context_ = std::make_unique<grpc::ClientContext>();
      connection_->Authorize(*context_);
      stream_ = v1::CoordinatorService::Stub(connection_->channel()).Watch(context_.get());
    }
    v1::WatchResponse response;
    if (stream_->Write(request) && stream_->Read(&response)) return response;
    const grpc::Status status = stream_->Finish();
    stream_.reset();
    return connection_->Explain(status);
  }

 private:
  const Dial dial_;
  absl::StatusOr<rpc::Connection> connection_;
  std::unique_ptr<grpc::ClientContext> context_;
  std::unique_ptr<grpc::ClientReaderWriter<v1::WatchRequest, v1::WatchResponse>> stream_;
};

}  // namespace

std::unique_ptr<CoordinatorLink> CoordinatorLink::Over(Dial dial) {
  return std::make_unique<GrpcLink>(std::move(dial));
}

}  // namespace hangdog::agent
