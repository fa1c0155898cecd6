// What a rank has done from one init_process_group on: its groups, calls and waits.
#ifndef HANGDOG_CLIENT_AGENT_MEMBERSHIP_LOG_H_
#define HANGDOG_CLIENT_AGENT_MEMBERSHIP_LOG_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "client/agent/communicator_log.h"
#include "client/agent/group_log.h"
#include "client/probe/probe.h"
#include "hangdog/v1/job.pb.h"
#include "hangdog/v1/note.pb.h"

namespace hangdog::agent {

// What the rest of the agent knows of a process, and a summary depends on.
struct Circumstances {
  absl::Time now;
  // Waits count from here at the earliest: before, the process or the agent was not running.
  absl::Time undisturbed_since = absl::InfinitePast();
  // When it last made or ended a call, or reached a new place in its code.
  absl::Time last_moved = absl::InfinitePast();
  // Inferred waits are not being kept up to date.
  bool gil_held = false;
  // The process has died or failed, so whatever it waited for, it no longer does.
  bool over = false;
};

class MembershipLog {
 public:
  struct WaitingThread {
    int32_t id;
    bool inferred;
  };

  // `definitions` must outlive the log.
  MembershipLog(v1::Membership joining, absl::Time began, const Definitions& definitions);

  // Ignores the notes that are not about a membership.
  void Apply(const v1::Note& note, absl::Time time);
  void Apply(const HangdogEvent& event, absl::Time time);
  void MarkEventsLost();
  // A thread that computes inside an inferred wait has not begun to wait yet.
  void RestartWait(int32_t thread, absl::Time time);
  void SetPortOwner(std::string owner) { membership_.set_port_owner(std::move(owner)); }

  const v1::Membership& membership() const { return membership_; }
  std::vector<WaitingThread> WaitingThreads() const;
  std::vector<GroupLog*> Groups();
  std::map<uint32_t, CommunicatorLog>& communicators() { return communicators_; }
  // The program has told of no rank, so its first NCCL communicator stands for the world.
  bool is_implied() const { return implied_; }
  void MarkImplied() { implied_ = true; }

  v1::Membership Summarize(const Circumstances& circumstances, const LiveThreads& threads) const;

 private:
  struct KnownCall {
    std::shared_ptr<GroupLog> group;
    std::shared_ptr<CallRecord> record;
  };
  struct WaitRecord {
    v1::Wait wait;
    // Only for WAIT_KIND_CALL.
    KnownCall call;
    absl::Time since;
    bool inferred = false;
  };

  void BeginCall(const HangdogEvent& event, absl::Time time);
  void EndCall(const HangdogEvent& event, absl::Time time);
  void BeginWait(const HangdogEvent& event, absl::Time time);
  void EndWait(int32_t thread, bool failed);
  static void TimeWait(const WaitRecord& wait, absl::Time ended);
  void AddCommunicator(const v1::Note::Communicator& about);
  void ApplyFromNccl(const HangdogEvent& event, absl::Time time);
  void DestroyCommunicator(uint32_t id, absl::Time time);
  void AddStreams(const Circumstances& circumstances, const LiveThreads& threads,
                  v1::Membership& summary) const;
  void AddRequest(const v1::GroupRequest& request);
  v1::Wait Describe(const WaitRecord& record, const Circumstances& circumstances) const;
  std::optional<WaitRecord> BrokenWait(const Circumstances& circumstances) const;

  v1::Membership membership_;
  const Definitions* definitions_;
  absl::Time began_;
  absl::Time left_;
  std::map<uint32_t, std::shared_ptr<GroupLog>> groups_;
  std::map<uint32_t, CommunicatorLog> communicators_;
  bool implied_ = false;
  // Of the last call that was queued on a GPU, until NCCL has shown it too.
  uint32_t site_for_nccl_ = 0;
  // The calls that may yet be waited for or end, by id.
  std::map<uint64_t, KnownCall> open_;
  // By thread.
  std::map<int32_t, WaitRecord> waits_;
  int64_t last_wait_id_ = 0;
  std::optional<WaitRecord> failed_wait_;
  KnownCall last_call_;
  absl::Time last_call_time_;
};

}  // namespace hangdog::agent

#endif  // HANGDOG_CLIENT_AGENT_MEMBERSHIP_LOG_H_
