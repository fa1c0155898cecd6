#include <deque>
#include <optional>
#include <span>
#include <utility>

#include "hangdog/v1/rendezvous.grpc.pb.h"
#include "server/jobs/call_router.h"
#include "server/rpc/services.h"

namespace hangdog::rpc {
namespace {

// A relay that reads none of its answers must not fill the coordinator's memory.
constexpr size_t kMaxUnreadBytes = size_t{512} << 20;

// These move answers out of a queue that has some, into one message.
void Pack(std::deque<v1::CallResponse>& queue, v1::CallResponse& message) {
  message = std::move(queue.front());
  queue.pop_front();
}

void Pack(std::deque<v1::CallResponse>& queue, v1::CallManyResponse& message) {
  TakeBatch(queue, *message.mutable_answers());
}

// The answers' own share of a message.
size_t BytesOf(const v1::CallResponse& answer) { return answer.ByteSizeLong(); }

size_t BytesOf(const v1::CallManyResponse& message) {
  size_t bytes = 0;
  for (const v1::CallResponse& answer : message.answers()) bytes += BytesOf(answer);
  return bytes;
}

void Deliver(v1::CallRequest call, jobs::CallRouter& router) { router.Call(std::move(call)); }

void Deliver(v1::CallManyRequest message, jobs::CallRouter& router) {
  for (v1::CallRequest& call : *message.mutable_calls()) router.Call(std::move(call));
}

// Writes one message at a time, as gRPC demands, from whichever thread has an answer.
template <typename Request, typename Response>
class AnswerWriter final : public rendezvous::Responder {
 public:
  using Reactor = grpc::ServerBidiReactor<Request, Response>;

  explicit AnswerWriter(Reactor& stream) : stream_(stream) {}

  void Send(std::span<v1::CallResponse> answers) override ABSL_LOCKS_EXCLUDED(mutex_) {
    const absl::MutexLock lock(&mutex_);
    if (ending_ || answers.empty()) return;
    for (v1::CallResponse& answer : answers) {
      bytes_ += BytesOf(answer);
      queue_.push_back(std::move(answer));
    }
    if (!writing_) {
      WriteNext();
    } else if (bytes_ > kMaxUnreadBytes) {
      ending_.emplace(grpc::StatusCode::RESOURCE_EXHAUSTED, "too many answers are unread");
      queue_.clear();
    }
  }

  void Written(bool ok) ABSL_LOCKS_EXCLUDED(mutex_) {
    const absl::MutexLock lock(&mutex_);
    writing_.reset();
    if (!ok) {
      queue_.clear();
      if (!ending_) ending_ = grpc::Status::OK;
    }
    if (!queue_.empty()) {
      WriteNext();
    } else if (ending_) {
      stream_.Finish(*ending_);
    }
  }

  // Finishes the stream once the answers so far are written.
  void End(const grpc::Status& status) ABSL_LOCKS_EXCLUDED(mutex_) {
    const absl::MutexLock lock(&mutex_);
    if (ending_) return;
    ending_ = status;
    if (!writing_) stream_.Finish(status);
  }

  bool is_ending() ABSL_LOCKS_EXCLUDED(mutex_) {
    const absl::MutexLock lock(&mutex_);
    return ending_.has_value();
  }

 private:
  void WriteNext() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    Response& message = writing_.emplace();
    Pack(queue_, message);
    bytes_ -= BytesOf(message);
    stream_.StartWrite(&message);
  }

  // Gone once it has been finished.
  Reactor& stream_;
  absl::Mutex mutex_;
  std::optional<Response> writing_ ABSL_GUARDED_BY(mutex_);
  std::deque<v1::CallResponse> queue_ ABSL_GUARDED_BY(mutex_);
  size_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  std::optional<grpc::Status> ending_ ABSL_GUARDED_BY(mutex_);
};

template <typename Request, typename Response>
class CallStream final : public grpc::ServerBidiReactor<Request, Response> {
 public:
  CallStream(jobs::JobRegistry& registry, const grpc::Status& access)
      : router_(registry, answers_) {
    if (access.ok()) {
      this->StartRead(&request_);
    } else {
      answers_->End(access);
    }
  }

  void OnReadDone(bool ok) override {
    if (!ok || answers_->is_ending()) {
      answers_->End(grpc::Status::OK);
      return;
    }
    Deliver(std::exchange(request_, {}), router_);
    this->StartRead(&request_);
  }

  void OnWriteDone(bool ok) override { answers_->Written(ok); }
  void OnDone() override { delete this; }

 private:
  using Writer = AnswerWriter<Request, Response>;

  const std::shared_ptr<Writer> answers_ = std::make_shared<Writer>(*this);
  jobs::CallRouter router_;
  Request request_;
};

class RendezvousService final : public v1::RendezvousService::CallbackService {
 public:
  explicit RendezvousService(const Services& services) : services_(services) {}

  grpc::ServerBidiReactor<v1::CallRequest, v1::CallResponse>* Call(
      grpc::CallbackServerContext* context) override {
    return new CallStream<v1::CallRequest, v1::CallResponse>(services_.registry,
                                                             services_.CheckToken(*context));
  }

  grpc::ServerBidiReactor<v1::CallManyRequest, v1::CallManyResponse>* CallMany(
      grpc::CallbackServerContext* context) override {
    return new CallStream<v1::CallManyRequest, v1::CallManyResponse>(
        services_.registry, services_.CheckToken(*context));
  }

 private:
  const Services& services_;
};

}  // namespace

void AddRendezvousService(Services& services) {
  services.all.push_back(std::make_shared<RendezvousService>(services));
}

}  // namespace hangdog::rpc
