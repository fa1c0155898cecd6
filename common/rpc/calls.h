// Answers to the calls of rendezvous.proto.
#ifndef HANGDOG_COMMON_RPC_CALLS_H_
#define HANGDOG_COMMON_RPC_CALLS_H_

#include <cstddef>
#include <deque>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "hangdog/v1/rendezvous.pb.h"

namespace hangdog {

// An empty answer, which means success.
v1::CallResponse AnswerTo(const v1::CallRequest& call);

v1::CallResponse FaultAnswer(const v1::CallRequest& call, v1::Fault fault,
                             const std::string& message);

// A refusal if `error` is the caller's doing, else a failure.
v1::CallResponse FaultAnswer(const v1::CallRequest& call, const absl::Status& error);

// Never negative, and infinite if the call has none.
absl::Duration TimeoutOf(const v1::CallRequest& call);

// Moves calls or answers from the front of `queue` into one message of CallMany. It is never much
// larger than its last.
template <typename Message>
void TakeBatch(std::deque<Message>& queue, google::protobuf::RepeatedPtrField<Message>& batch) {
  constexpr size_t kFullBatch = 1 << 20;
  for (size_t bytes = 0; !queue.empty() && bytes < kFullBatch; queue.pop_front()) {
    bytes += queue.front().ByteSizeLong();
    batch.Add(std::move(queue.front()));
  }
}

}  // namespace hangdog

#endif  // HANGDOG_COMMON_RPC_CALLS_H_
