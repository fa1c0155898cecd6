#ifndef HANGDOG_TESTS_CLIENT_AGENT_EVENTS_FAKE_RANK_H_
#define HANGDOG_TESTS_CLIENT_AGENT_EVENTS_FAKE_RANK_H_

#include <string>
#include <vector>

#include "absl/strings/substitute.h"
#include "client/agent/events/process_log.h"

namespace hangdog::agent {

inline absl::Time At(double seconds) { return absl::UnixEpoch() + absl::Seconds(seconds); }

// Writes to a real ProcessLog as a rank that has joined, with the default group as id 1.
class FakeRank {
 public:
  explicit FakeRank(int rank = 0, int world_size = 2) {
    Note(absl::Substitute(
        R"({"joining": {"rank": $0, "world_size": $1, "store": "tcp://main:29500"}})", rank,
        world_size));
    Note(R"({"joined": true})");
    Note(R"({"group_made": {"id": 1, "group": {"name": "0", "backend": "gloo"}}})");
  }

  std::vector<TimedNote> Note(const std::string& json) {
    return log_.Apply({.records = {{At(0), json}}}, {});
  }
  void Event(const HangdogEvent& event, bool after_gap = false) {
    const std::string_view bytes(reinterpret_cast<const char*>(&event), sizeof(event));
    log_.Apply({}, {.records = {{At(1), bytes}}, .lost = after_gap});
  }
  void Call(int64_t number, int64_t elements) {
    Event(AllReduce(HANGDOG_EVENT_CALL, number, elements));
  }
  void End(uint64_t call) { Event({.type = HANGDOG_EVENT_CALL_END, .call = call}); }
  void Wait(uint64_t call) { Event({.type = HANGDOG_EVENT_WAIT, .thread = 7, .call = call}); }
  // As the recorder writes it, with the call's group and number.
  void WaitInFull(int64_t number) { Event(AllReduce(HANGDOG_EVENT_WAIT, number, -1)); }

  v1::Process Summary(ProcessState state = {.now = At(5)}) const {
    v1::Process process;
    log_.Summarize(state, process);
    return process;
  }
  ProcessLog& log() { return log_; }
  MembershipLog* membership() { return &log_.memberships().back(); }

 private:
  static HangdogEvent AllReduce(uint8_t type, int64_t number, int64_t elements) {
    return {.type = type,
            .thread = 7,
            .call = static_cast<uint64_t>(number),
            .group = 1,
            .number = number,
            .signature = {.operation = operation::kAllReduce, .elements = elements}};
  }

  ProcessLog log_;
};

}  // namespace hangdog::agent

#endif  // HANGDOG_TESTS_CLIENT_AGENT_EVENTS_FAKE_RANK_H_
