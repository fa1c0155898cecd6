#include "client/agent/coordinator_link.h"

#include <future>
#include <utility>

#include "absl/synchronization/mutex.h"
#include "client/platform/subprocess.h"
#include "common/base/detached.h"
#include "common/text/redactor.h"
#include "grpcpp/channel.h"
#include "hangdog/v1/coordinator.grpc.pb.h"
#include "proto/util/packed_report.h"

namespace hangdog::agent {
namespace {

using Answer = CoordinatorLink::Answer;

class WatchStream {
 public:
  explicit WatchStream(CoordinatorLink::Dial dial) : dial_(std::move(dial)) {}

  ~WatchStream() {
    if (stream_ == nullptr) return;
    context_->TryCancel();
    stream_->Finish();
  }

  // May block for many seconds.
  Answer Exchange(const v1::WatchRequest& request) {
    if (stream_ == nullptr) {
      connection_ = dial_();
      if (!connection_.ok()) return connection_.status();
      context_ = std::make_unique<grpc::ClientContext>();
      connection_->Authorize(*context_);
      stream_ = v1::CoordinatorService::Stub(connection_->channel()).WatchHost(context_.get());
    }
    v1::WatchResponse response;
    if (stream_->Write(request) && stream_->Read(&response)) return response;
    const grpc::Status status = stream_->Finish();
    stream_.reset();
    return connection_->Explain(status);
  }

 private:
  const CoordinatorLink::Dial dial_;
  absl::StatusOr<rpc::Connection> connection_;
  std::unique_ptr<grpc::ClientContext> context_;
  std::unique_ptr<grpc::ClientReaderWriter<v1::WatchRequest, v1::WatchResponse>> stream_;
};

class ThreadLink final : public CoordinatorLink {
 public:
  explicit ThreadLink(Exchange exchange) {
    RunDetached([shared = shared_, exchange = std::move(exchange)] {
      const Redactor redactor(platform::EnvironmentWith({}));
      while (true) {
        absl::ReleasableMutexLock lock(&shared->mutex);
        shared->mutex.Await(absl::Condition(shared.get(), &Shared::HasWork));
        if (shared->closed) return;
        v1::WatchRequest report = *std::exchange(shared->report, std::nullopt);
        std::promise<Answer> answer = std::move(shared->answer);
        lock.Release();
        PackReport(report);
        redactor.Redact(report);
        answer.set_value(exchange(report));
      }
    });
  }

  ~ThreadLink() override {
    const absl::MutexLock lock(&shared_->mutex);
    shared_->closed = true;
  }

  void Send(v1::WatchRequest report) override {
    const absl::MutexLock lock(&shared_->mutex);
    shared_->report = std::move(report);
    answer_ = (shared_->answer = {}).get_future();
  }

  std::optional<Answer> Receive(absl::Duration timeout) override {
    const auto status = answer_.wait_for(absl::ToChronoMilliseconds(timeout));
    return status == std::future_status::ready ? std::optional(answer_.get()) : std::nullopt;
  }

 private:
  // With the thread, which may outlive the link.
  struct Shared {
    bool HasWork() const ABSL_SHARED_LOCKS_REQUIRED(mutex) { return closed || report; }

    absl::Mutex mutex;
    std::optional<v1::WatchRequest> report ABSL_GUARDED_BY(mutex);
    std::promise<Answer> answer ABSL_GUARDED_BY(mutex);
    bool closed ABSL_GUARDED_BY(mutex) = false;
  };

  const std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
  std::future<Answer> answer_;
};

}  // namespace

std::unique_ptr<CoordinatorLink> CoordinatorLink::OnThread(Exchange exchange) {
  return std::make_unique<ThreadLink>(std::move(exchange));
}

std::unique_ptr<CoordinatorLink> CoordinatorLink::Over(Dial dial) {
  return OnThread(
      std::bind_front(&WatchStream::Exchange, std::make_shared<WatchStream>(std::move(dial))));
}

}  // namespace hangdog::agent
