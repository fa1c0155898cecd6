// The calls that have no answer yet.
#ifndef HANGDOG_SERVER_RENDEZVOUS_PENDING_CALLS_H_
#define HANGDOG_SERVER_RENDEZVOUS_PENDING_CALLS_H_

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "common/rpc/calls.h"

namespace hangdog::rendezvous {

// The way back to a host's relay.
class Responder {
 public:
  virtual ~Responder() = default;
  // The answers had better travel together. Must not block, nor call the rendezvous.
  virtual void Send(std::span<v1::CallResponse> answers) = 0;
};

struct PendingCall {
  void Answer(v1::CallResponse answer) const { responder->Send({&answer, 1}); }
  void Fail(const absl::Status& error) const { Answer(FaultAnswer(call, error)); }
  void Fail(v1::Fault fault, const std::string& message) const {
    Answer(FaultAnswer(call, fault, message));
  }

  v1::CallRequest call;
  std::shared_ptr<Responder> responder;
  absl::Time deadline;
  // The index among its keys of the one that it waits for, if it waits for keys.
  int awaited = 0;
};

// By client, since each has one call at most.
using PendingCalls = std::unordered_map<std::string, PendingCall>;

// It gives clients, so that their calls can be removed meanwhile.
inline std::vector<std::string> ClientsWhere(const PendingCalls& calls,
                                             absl::FunctionRef<bool(const PendingCall&)> test) {
  std::vector<std::string> clients;
  for (const auto& [client, pending] : calls) {
    if (test(pending)) clients.push_back(client);
  }
  return clients;
}

}  // namespace hangdog::rendezvous

#endif  // HANGDOG_SERVER_RENDEZVOUS_PENDING_CALLS_H_
