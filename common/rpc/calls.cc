#include "common/rpc/calls.h"

#include "common/text/format.h"

namespace hangdog {

v1::CallResponse AnswerTo(const v1::CallRequest& call) {
  v1::CallResponse answer;
  answer.set_client(call.client());
  answer.set_sequence(call.sequence());
  return answer;
}

v1::CallResponse FaultAnswer(const v1::CallRequest& call, v1::Fault fault,
                             const std::string& message) {
  v1::CallResponse answer = AnswerTo(call);
  answer.set_fault(fault);
  answer.set_message(ValidUtf8(message));
  return answer;
}

v1::CallResponse FaultAnswer(const v1::CallRequest& call, const absl::Status& error) {
  const bool failed = absl::IsUnavailable(error) || absl::IsInternal(error);
  return FaultAnswer(call, failed ? v1::FAULT_FAILED : v1::FAULT_REFUSED,
                     std::string(error.message()));
}

absl::Duration TimeoutOf(const v1::CallRequest& call) {
  if (!call.has_timeout_seconds()) return absl::InfiniteDuration();
  return call.timeout_seconds() > 0 ? absl::Seconds(call.timeout_seconds()) : absl::ZeroDuration();
}

}  // namespace hangdog
