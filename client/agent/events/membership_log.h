// What a rank has done from one init_process_group on: its groups, calls and waits.
#ifndef HANGDOG_CLIENT_AGENT_EVENTS_MEMBERSHIP_LOG_H_
#define HANGDOG_CLIENT_AGENT_EVENTS_MEMBERSHIP_LOG_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/time/time.h"
#include "client/agent/events/circumstances.h"
#include "client/agent/events/communicator_set.h"
#include "client/agent/events/group_log.h"
#include "client/agent/events/wait_log.h"
#include "client/rank/probe/probe.h"
#include "hangdog/v1/job.pb.h"
#include "hangdog/v1/note.pb.h"

namespace hangdog::agent {

class MembershipLog {
 public:
  // `definitions` must outlive the log.
  MembershipLog(v1::Membership joining, absl::Time began, const Definitions& definitions);

  // Ignores the notes that are not about a membership.
  void Apply(const v1::Note& note, absl::Time time);
  void Apply(const HangdogEvent& event, absl::Time time);
  void MarkEventsLost();
  // A thread that computes inside an inferred wait has not begun to wait yet.
  void RestartWait(int32_t thread, absl::Time time) { waits_.Restart(thread, time); }
  void SetPortOwner(std::string owner) { membership_.set_port_owner(std::move(owner)); }

  const v1::Membership& membership() const { return membership_; }
  std::vector<WaitingThread> WaitingThreads() const { return waits_.Threads(); }
  std::vector<GroupLog*> Groups();
  std::map<uint32_t, CommunicatorLog>& communicators() { return communicators_.by_id(); }
  // The program has told of no rank, so its first NCCL communicator stands for the world.
  bool is_implied() const { return implied_; }
  void MarkImplied() { implied_ = true; }

  v1::Membership Summarize(const Circumstances& circumstances, const LiveThreads& threads) const;

 private:
  void DestroyGroup(uint32_t id);
  void AddRequest(const v1::GroupRequest& request);
  void AddStreams(const Circumstances& circumstances, const LiveThreads& threads,
                  v1::Membership& summary) const;

  v1::Membership membership_;
  const Definitions* definitions_;
  absl::Time began_;
  absl::Time left_;
  std::map<uint32_t, std::shared_ptr<GroupLog>> groups_;
  CommunicatorSet communicators_;
  WaitLog waits_;
  bool implied_ = false;
};

}  // namespace hangdog::agent

#endif  // HANGDOG_CLIENT_AGENT_EVENTS_MEMBERSHIP_LOG_H_
