#include <deque>
#include <optional>
#include <utility>

#include "hangdog/v1/rendezvous.grpc.pb.h"
#include "server/hub/switchboard.h"
#include "server/rpc/services.h"

namespace hangdog::rpc {
namespace {

using Reactor = grpc::ServerBidiReactor<v1::CallRequest, v1::CallResponse>;

// A relay that reads none of its answers must not fill the coordinator's memory.
constexpr size_t kMostUnreadBytes = size_t{512} << 20;

// Writes answers one at a time, as gRPC demands, from whichever thread has one.
class Answers final : public rendezvous::Line {
 public:
  explicit Answers(Reactor& stream) : stream_(stream) {}

  void Send(v1::CallResponse answer) override ABSL_LOCKS_EXCLUDED(mutex_) {
    const absl::MutexLock lock(&mutex_);
    if (ending_) return;
    bytes_ += answer.ByteSizeLong();
    queue_.push_back(std::move(answer));
    if (queue_.size() == 1) {
      stream_.StartWrite(&queue_.front());
    } else if (bytes_ > kMostUnreadBytes) {
      ending_.emplace(grpc::StatusCode::RESOURCE_EXHAUSTED, "too many answers are unread");
      queue_.resize(1);
    }
  }

  void Written(bool ok) ABSL_LOCKS_EXCLUDED(mutex_) {
    const absl::MutexLock lock(&mutex_);
    bytes_ -= queue_.front().ByteSizeLong();
    queue_.pop_front();
    if (!ok) {
      queue_.clear();
      if (!ending_) ending_ = grpc::Status::OK;
    }
    if (!queue_.empty()) {
      stream_.StartWrite(&queue_.front());
    } else if (ending_) {
      stream_.Finish(*ending_);
    }
  }

  // Finishes the stream once the answers so far are written.
  void End(const grpc::Status& status) ABSL_LOCKS_EXCLUDED(mutex_) {
    const absl::MutexLock lock(&mutex_);
    if (ending_) return;
    ending_ = status;
    if (queue_.empty()) stream_.Finish(status);
  }

  bool is_ending() ABSL_LOCKS_EXCLUDED(mutex_) {
    const absl::MutexLock lock(&mutex_);
    return ending_.has_value();
  }

 private:
  // Gone once it has been finished.
  Reactor& stream_;
  absl::Mutex mutex_;
  // The first is being written.
  std::deque<v1::CallResponse> queue_ ABSL_GUARDED_BY(mutex_);
  size_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  std::optional<grpc::Status> ending_ ABSL_GUARDED_BY(mutex_);
};

class CallStream final : public Reactor {
 public:
  CallStream(hub::Hub& hub, const grpc::Status& admission) : switchboard_(hub, answers_) {
    if (admission.ok()) {
      StartRead(&call_);
    } else {
      answers_->End(admission);
    }
  }

  void OnReadDone(bool ok) override {
    if (!ok || answers_->is_ending()) {
      answers_->End(grpc::Status::OK);
      return;
    }
    switchboard_.Call(std::exchange(call_, {}));
    StartRead(&call_);
  }

  void OnWriteDone(bool ok) override { answers_->Written(ok); }
  void OnDone() override { delete this; }

 private:
  const std::shared_ptr<Answers> answers_ = std::make_shared<Answers>(*this);
  hub::Switchboard switchboard_;
  v1::CallRequest call_;
};

class RendezvousService final : public v1::RendezvousService::CallbackService {
 public:
  RendezvousService(hub::Hub& hub, const Gate& gate) : hub_(hub), gate_(gate) {}

  Reactor* Call(grpc::CallbackServerContext* context) override {
    return new CallStream(hub_, gate_.Check(*context));
  }

 private:
  hub::Hub& hub_;
  const Gate& gate_;
};

}  // namespace

ServicePointer MakeRendezvousService(hub::Hub& hub, const Gate& gate) {
  return std::make_shared<RendezvousService>(hub, gate);
}

}  // namespace hangdog::rpc
