// The calls that have no answer yet.
#ifndef HANGDOG_SERVER_RENDEZVOUS_WAITING_ROOM_H_
#define HANGDOG_SERVER_RENDEZVOUS_WAITING_ROOM_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/time/time.h"
#include "hangdog/v1/rendezvous.pb.h"

namespace hangdog::rendezvous {

// The way back to a host's relay.
class Line {
 public:
  virtual ~Line() = default;
  // Must not block, nor call the rendezvous.
  virtual void Send(v1::CallResponse answer) = 0;
  // The same, for answers that had better travel together.
  virtual void SendAll(std::vector<v1::CallResponse> answers) {
    for (v1::CallResponse& answer : answers) Send(std::move(answer));
  }
};

struct OpenCall {
  v1::CallRequest call;
  std::shared_ptr<Line> line;
  absl::Time deadline;
  // The place among its keys of the one that it waits for, if it waits for keys.
  std::optional<int> awaited;
};

// A client has one call at most.
class WaitingRoom {
 public:
  // By client.
  using Calls = std::unordered_map<std::string, OpenCall>;

  void Add(OpenCall open);
  // Nothing if the client has no call here.
  std::optional<OpenCall> Take(const std::string& client);

  // These give clients, so that their calls can be taken meanwhile.
  std::vector<std::string> Where(absl::FunctionRef<bool(const OpenCall&)> test) const;
  std::vector<std::string> Awaiting(int64_t attempt, const std::string& key) const;

  const Calls& calls() const { return calls_; }

 private:
  using Key = std::pair<int64_t, std::string>;
  static Key KeyOf(const OpenCall& open);

  Calls calls_;
  std::map<Key, std::set<std::string>> clients_by_key_;
};

}  // namespace hangdog::rendezvous

#endif  // HANGDOG_SERVER_RENDEZVOUS_WAITING_ROOM_H_
