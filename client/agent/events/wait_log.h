// A rank's open calls, and what each of its threads waits for.
#ifndef HANGDOG_CLIENT_AGENT_EVENTS_WAIT_LOG_H_
#define HANGDOG_CLIENT_AGENT_EVENTS_WAIT_LOG_H_

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "absl/time/time.h"
#include "client/agent/events/group_log.h"

namespace hangdog::agent {

// What the rest of the agent knows of a process, and a summary depends on.
struct ProcessState {
  absl::Time now;
  // Waits count from here at the earliest: before, the process or the agent was not running.
  absl::Time watched_since = absl::InfinitePast();
  // When it last made or ended a call, or reached a new place in its code.
  absl::Time last_moved = absl::InfinitePast();
  // Inferred waits are not being kept up to date.
  bool gil_held = false;
  // The process has died or failed, so whatever it waited for, it no longer does.
  bool over = false;
};

struct WaitingThread {
  int32_t id;
  bool inferred;
};

class WaitLog {
 public:
  // `definitions` must outlive the log.
  explicit WaitLog(const Definitions& definitions) : definitions_(&definitions) {}

  // Adds the call to `group`.
  Counted<CallRecord> BeginCall(const Counted<GroupLog>& group, const HangdogEvent& event,
                                absl::Time time);
  void EndCall(const HangdogEvent& event);
  // A wait for a call, which may be recorded more than once. `group` is the call's, or null.
  void BeginWait(const Counted<GroupLog>& group, const HangdogEvent& event, absl::Time time);
  void EndWait(const HangdogEvent& event);
  // Any other wait.
  void BeginWait(v1::Wait wait, absl::Time time);
  void EndWait(int32_t thread, bool failed);

  void Restart(int32_t thread, absl::Time time);
  void MarkEventsLost();
  // The rank has left its groups.
  void Clear();

  std::vector<WaitingThread> Threads() const;
  // By thread, the call that it is blocked in until the GPU has completed it.
  std::map<int32_t, uint64_t> AwaitedOnDevice() const;
  // Adds the waits, and the one that broke. `summary` must have its timeout already.
  void Summarize(const ProcessState& state, v1::Membership& summary) const;

 private:
  struct KnownCall {
    Counted<GroupLog> group;
    Counted<CallRecord> record;

    uint64_t id() const { return record->event.call; }
  };
  struct WaitRecord {
    int32_t thread = 0;
    // These three are those of its event.
    uint16_t flags = 0;
    uint32_t site = 0;
    int32_t timeout_ms = 0;
    int64_t id = 0;
    absl::Time since;
    // Null for a wait for a call, which has the next. Hardly any of those is ever reported, so no
    // message is made for one until then.
    Counted<v1::Wait> noted;
    KnownCall call;

    bool inferred() const { return Has(*this, HANGDOG_FLAG_INFERRED); }
    bool is_for_device() const;
  };

  // Where the call is in `open_`, or belongs.
  std::deque<KnownCall>::iterator PlaceOf(uint64_t call);
  KnownCall& Open(KnownCall call);
  WaitRecord* WaitOf(int32_t thread);
  // Gives a blank one, in place of any other of the thread.
  WaitRecord& Add(int32_t thread, absl::Time time);
  std::optional<KnownCall> AwaitedCall(const Counted<GroupLog>& group, const HangdogEvent& wait);
  v1::Wait DescribeForCall(const WaitRecord& record) const;
  v1::Wait Describe(const WaitRecord& record, const ProcessState& state,
                    const v1::Membership& membership) const;
  std::optional<WaitRecord> BrokenWait(const ProcessState& state) const;

  const Definitions* definitions_;
  // The calls that may yet be waited for or end, by id. As a rule it is the last that is wanted.
  std::deque<KnownCall> open_;
  // By thread.
  std::vector<WaitRecord> waits_;
  int64_t last_wait_id_ = 0;
  std::optional<WaitRecord> failed_wait_;
  KnownCall last_call_;
  absl::Time last_call_time_;
};

}  // namespace hangdog::agent

#endif  // HANGDOG_CLIENT_AGENT_EVENTS_WAIT_LOG_H_
