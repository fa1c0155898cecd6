// The agent: one for each `hangdog run`. It looks at the job's processes several times a second,
// reports to the coordinator, and carries out what that decides.
//
// Its parent, the supervisor or hangdog.spawn, talks to it in lines. To the agent:
//   command PID             the command has started
//   interrupted             the user or a scheduler has sent a signal to stop the job
//   reaped PID CODE SIGNAL  a child or orphan has exited
//   alone                   the command has left no process behind
//   finish                  the command has exited; stay for as long as ranks live
// From the agent:
//   alive                   once a second
//   ended                   it is about to end processes, unasked
//   ranks PID...            these have outlived the command, and so are to be given its signals
//   done                    it is about to exit, with nothing more to say
//   gone                    it is exiting, which a thread that is stuck on a mount can hold up
#ifndef HANGDOG_CLIENT_AGENT_AGENT_H_
#define HANGDOG_CLIENT_AGENT_AGENT_H_

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "client/agent/coordinator_link.h"
#include "client/platform/process.h"
#include "hangdog/v1/coordinator.pb.h"

namespace hangdog::agent {

// Where the agent's news goes.
class Announcer {
 public:
  virtual ~Announcer() = default;
  // Returns once the incident is saved, or cannot be.
  virtual void Announce(const v1::IncidentUpdate& update) = 0;
  // A line that is shown each time.
  virtual void Tell(const std::string& text) = 0;
  // A line that is shown once, however often it is given.
  virtual void Notice(std::string_view text) = 0;
  // The command has exited, so whatever is shown from now on stands below its output.
  virtual void CommandExited() = 0;
  // The job is over, and has printed all that it will.
  virtual void Conclude(bool saw_rank, bool command_failed) = 0;
};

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
  // Tell the coordinator of the job's end, since someone would take silence for a fault.
  bool says_farewell = false;
  // Ranks on other hosts may wait for those that have died here, so these are not forgotten.
  bool has_other_hosts = false;
};

// Returns when the job is over, or with true when the parent has gone.
bool RunAgent(const AgentOptions& options, std::shared_ptr<CoordinatorLink> coordinator,
              Announcer& announcer);

}  // namespace hangdog::agent

#endif  // HANGDOG_CLIENT_AGENT_AGENT_H_
