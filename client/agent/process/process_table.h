// Keeps the state of the job's processes on this host up to date, and describes it.
#ifndef HANGDOG_CLIENT_AGENT_PROCESS_PROCESS_TABLE_H_
#define HANGDOG_CLIENT_AGENT_PROCESS_PROCESS_TABLE_H_

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "client/agent/process/process_finder.h"

namespace hangdog::agent {

// Not thread-safe.
class ProcessTable {
 public:
  struct Options {
    std::filesystem::path run_dir;
    Pid root = 0;
    // Peers that this table cannot see may still wait for its dead, so it keeps the last of each
    // rank.
    bool has_other_hosts = false;
    // Is given what there is to tell the user.
    std::function<void(const std::string&)> notice;
  };

  ProcessTable(System& system, Options options) : system_(system), options_(std::move(options)) {}

  // Finds new processes, and reads and measures all.
  void Poll(absl::Time now);
  // Whether there are ranks, all have written events since the last poll, and no process a note.
  bool HasOnlyNewCalls() const;
  // In place of Poll, when that holds: reads the ranks' rings, and asks the system nothing.
  void PollRings(absl::Time now);
  // The supervisor has reaped a process.
  void NoteExit(Pid pid, platform::ExitStatus status, absl::Time now);

  // The command is about to run again, and no process of its last run trains any more. The dead are
  // forgotten, so that their calls are never compared with those of the new ranks.
  void BeginAttempt();
  // Whether it belongs to the present attempt, and so is reported. One that an earlier attempt has
  // left, such as a worker of a task queue, does once it begins to train.
  bool IsCurrent(const WatchedProcess& process) const {
    return process.id() >= first_current_id_ || process.pid() == options_.root || process.trains();
  }

  void Summarize(absl::Time now, v1::WatchRequest& report) const;
  Processes& processes() { return processes_; }
  // A single process that makes steps counts as one.
  bool has_seen_rank() const { return has_seen_rank_; }
  // Whether the user has been told of a process that cannot be watched.
  bool HasUnwatchedProcess() const;
  // Whether an exception has ended some process.
  bool HasRaised() const;
  // The live ranks below the root.
  std::vector<Pid> LiveRanks() const;
  // Whether there is one, or a process below the root may be about to become the first.
  bool HasLiveRanks() const;

 private:
  // Returns false if a process has told the user already that part of the job is unwatched.
  bool TakePendingNotice();
  // Returns their processes.
  std::vector<WatchedProcess*> OpenNewProbes();
  void NoteHiddenProcess();
  void Read(WatchedProcess& process, absl::Time now);
  void Apply(const WatchedProcess& author, const TimedNote& timed);
  void InheritSlots();
  void CompareCalls();
  void MeasureActivity(absl::Time now);
  void InheritProgress(absl::Time now);
  void FindPortOwners();
  bool IsOutdated(const WatchedProcess& process) const;

  System& system_;
  const Options options_;
  Processes processes_;
  ProcessFinder finder_{system_, processes_, options_.run_dir, options_.root};
  int64_t first_current_id_ = 0;
  bool has_seen_rank_ = false;
  bool has_unwatched_process_ = false;
  bool took_pending_notice_ = false;
  std::optional<absl::Time> polled_;
  absl::Time connections_listed_ = absl::InfinitePast();
};

}  // namespace hangdog::agent

#endif  // HANGDOG_CLIENT_AGENT_PROCESS_PROCESS_TABLE_H_
