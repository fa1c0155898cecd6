// Answers to the calls of rendezvous.proto.
#ifndef HANGDOG_PROTO_CALLS_H_
#define HANGDOG_PROTO_CALLS_H_

#include <string>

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

}  // namespace hangdog

#endif  // HANGDOG_PROTO_CALLS_H_
