// The agent: one for each `hangdog run`. It polls the job's processes several times a second,
// reports to the coordinator, and carries out what that decides.
//
// Its parent, the supervisor or hangdog.spawn, talks to it in lines. To the agent:
//   command PID             the command has started
//   interrupted             the user or a scheduler has sent a signal to stop the job
//   reaped PID CODE SIGNAL  a child or orphan has exited
//   alone                   the command has left no process behind
//   finish STATUS           the command has exited; stay for as long as ranks live
//   finish STATUS unstarted the command could not be started
// From the agent:
//   alive                   once a second
//   start COUNT             start the command, with this restart count. With restarts, the first
//                           attempt waits for this too. The parent may answer "finish" at once
//   finished COUNT          in place of that: it has finished here under an earlier agent
//   final                   the command will not be started again
//   ended                   it is about to end processes, unasked
//   ranks PID...            these have outlived the command, and so are to be given its signals
//   done                    it is about to exit, with nothing more to say
//   gone                    it is exiting, which a thread that is stuck on a mount can hold up
#ifndef HANGDOG_CLIENT_AGENT_AGENT_H_
#define HANGDOG_CLIENT_AGENT_AGENT_H_

#include <filesystem>
#include <future>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/agent/process/leftovers.h"
#include "client/agent/process/process_table.h"
#include "client/agent/reporter.h"
#include "client/agent/run_tracker.h"
#include "client/agent/signal_tracker.h"
#include "client/agent/trace_keeper.h"

namespace hangdog::agent {

struct AgentOptions {
  std::filesystem::path run_dir;
  platform::Pid root_pid = 0;
  // Add native frames to all stacks, not only where Python's explain nothing.
  bool native_stacks = false;
  // Where this job's NCCL answers questions; empty if that is not known.
  std::string ras_address;
  // Empty for the coordinator's default.
  std::string job;
  v1::WatchOptions watch;
  int max_restarts = 0;
  // Ranks on other hosts may wait for those that have died here, so these are not forgotten.
  bool has_other_hosts = false;
  bool saves_traces = false;
};

// The agent's logic, with no clock, thread or file of its own. Not thread-safe.
class Agent {
 public:
  Agent(AgentOptions options, System& system, CoordinatorLink& coordinator, Announcer& announcer);
  Agent(const Agent&) = delete;
  Agent& operator=(const Agent&) = delete;

  // Polls the processes, sends a report if one is due, and acts on any response. Returns false once
  // the job is over and the agent has said so.
  bool Step();
  // Takes a line from the parent. Returns whether the next step is due at once.
  bool HandleLine(const std::string& line);
  // In a large job, a report that just misses the stacks wastes a whole round of the coordinator's.
  // So if some have just been asked for, this waits a little for them and returns true.
  bool AwaitStacks();

  // From the start of one step to the next.
  absl::Duration period() const;
  // Whether ranks that a command has started would lose their watch if the agent stopped.
  bool IsNeeded() const { return command_ != 0 && table_.HasLiveRanks(); }

 private:
  // Whether a report now could tell only that the job goes on as before.
  bool IsSteady(absl::Time now) const;
  // Whether the command has exited, and no rank is left or about to show itself.
  bool HasAttemptEnded(absl::Time now) const;
  bool IsOver(absl::Time now) const;
  void PollAndReport(absl::Time now);
  v1::WatchRequest MakeReport(absl::Time now);
  void Apply(const v1::WatchResponse& response);
  void End(const v1::WatchResponse& response);
  void NoteSignal(absl::Time now);
  void TellOfRemainingRanks(absl::Time now);
  // Whether a signal that did not pass through the parent has stopped the command.
  bool WasCommandStopped(absl::Time now);
  void CheckReadiness(absl::Time now);
  void TakeOverIfFinished(absl::Time now);
  void StartIfDue(absl::Time now);
  void Finish(absl::Time now);

  const AgentOptions options_;
  System& system_;
  Announcer& announcer_;
  const std::string host_;
  const std::string name_;
  Reporter reporter_;
  ProcessTable table_;
  Leftovers leftovers_;
  RunTracker run_;
  SignalTracker signals_;
  struct PendingReply {
    std::future<v1::StackReply> reply;
    std::vector<v1::Trace> traces;
    // The next report should wait for it.
    bool is_awaited;
  };
  std::vector<PendingReply> stacks_;
  TraceKeeper traces_{system_};
  absl::Time said_alive_ = absl::InfinitePast();

  // Of the last report and the last response.
  int64_t sequence_ = 0;
  int64_t snapshot_ = 0;
  absl::Time report_due_ = absl::InfinitePast();
  bool memory_is_steady_ = false;
  bool verdict_pending_ = false;
  // Some rank has made no call and moved no data since then.
  absl::Time quiet_since_ = absl::InfiniteFuture();

  // The latest; 0 under hangdog.spawn.
  Pid command_ = 0;
  // In any attempt, or else the user knows why there was none.
  bool saw_rank_ = false;
  bool said_final_ = false;

  struct Attempt {
    platform::ExitStatus command_status;
    bool was_ended = false;
    bool alone = false;
    std::optional<absl::Time> finished;
    bool reported_finish = false;
    // As the parent was last told.
    std::vector<Pid> remaining_ranks;
    bool told_user_of_ranks = false;
  };
  Attempt attempt_;
};

// Runs an Agent on the real system. Returns when the job is over, or with true when the parent has
// gone.
bool RunAgent(const AgentOptions& options, std::unique_ptr<CoordinatorLink> coordinator,
              Announcer& announcer);

}  // namespace hangdog::agent

#endif  // HANGDOG_CLIENT_AGENT_AGENT_H_
