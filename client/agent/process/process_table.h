// The processes of the job on this host.
#ifndef HANGDOG_CLIENT_AGENT_PROCESS_PROCESS_TABLE_H_
#define HANGDOG_CLIENT_AGENT_PROCESS_PROCESS_TABLE_H_

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/time/time.h"
#include "client/agent/process/watched_process.h"
#include "client/platform/process.h"

namespace hangdog::agent {

// Not thread-safe.
class ProcessTable {
 public:
  // Only `root` and the processes below it are ever signalled.
  ProcessTable(std::filesystem::path run_dir, platform::Pid root)
      : run_dir_(std::move(run_dir)), root_(root) {}

  // Peers that this table cannot see may still wait for its dead, so it keeps the last of each
  // rank.
  void ExpectOtherHosts() { has_other_hosts_ = true; }

  // Finds new processes and looks at all. Returns what there is to tell the user.
  std::vector<std::string> Refresh(absl::Time now);

  // Whether there are ranks, all have written events since the last look, and no process a note.
  bool HasOnlyNewCalls() const;
  // In place of Refresh, when that holds: reads the rings, and asks the system nothing.
  std::vector<std::string> Skim(absl::Time now);
  std::vector<v1::Process> Summarize(absl::Time now) const;
  std::optional<StackTarget> AsStackTarget(int64_t id, absl::Time now) const;

  // The supervisor has reaped a process.
  void NoteExit(platform::Pid pid, platform::ExitStatus status, absl::Time now);

  // Ends these processes and the workers of the ranks among them, even of a rank that has exited.
  // Workers are the children that Python would have ended at exit. No other child is touched.
  void End(const std::vector<int64_t>& ids, absl::Time now);

  bool has_seen_rank() const { return has_seen_rank_; }
  // Whether the user has been told of a process that cannot be watched.
  bool HasBlindSpots() const;
  // Whether any process below the root is a rank, or may be about to become one.
  bool HasLiveRanks() const;

 private:
  WatchedProcess* Find(platform::LocalPid local);
  // Null if the process cannot be seen. One that is not below the root may have been given the pid
  // of another that has gone, so it must pass `is_the_one`.
  WatchedProcess* Add(platform::LocalPid local, platform::Located located, absl::Time started,
                      const std::function<bool(platform::Pid)>& is_the_one);
  // The entry for the process that has opened a probe, which is made if there is none.
  WatchedProcess* OwnerOf(platform::LocalPid local, const ProbeFile& file,
                          const std::filesystem::path& path);
  void NoteHiddenProcess(std::vector<std::string>& notices);
  void OpenNewProbes(std::vector<std::string>& notices);
  void Apply(const WatchedProcess& author, const TimedNote& timed,
             std::vector<std::string>& notices);
  void AddChild(const WatchedProcess& parent, const v1::Note::ChildStarted& started,
                absl::Time time);
  void InheritSlots();
  void NumberCommunicators();
  void CompareCalls();
  void MeasureActivity(absl::Time now);
  void FindPortOwners();
  bool IsLauncher(const WatchedProcess& process) const;
  // Those of `ids` that are no launchers, with their workers.
  std::set<int64_t> RanksAndWorkers(const std::vector<int64_t>& ids) const;
  bool IsOutdated(const WatchedProcess& process, absl::Time now) const;

  std::filesystem::path run_dir_;
  platform::Pid root_;
  // By id, so parents come before their children.
  std::map<int64_t, WatchedProcess> processes_;
  int64_t last_id_ = 0;
  std::set<std::filesystem::path> opened_;
  bool has_seen_rank_ = false;
  bool has_blind_process_ = false;
  bool has_spared_ranks_ = false;
  bool has_other_hosts_ = false;
  std::optional<absl::Time> last_refresh_;
  absl::Time connections_listed_ = absl::InfinitePast();
};

}  // namespace hangdog::agent

#endif  // HANGDOG_CLIENT_AGENT_PROCESS_PROCESS_TABLE_H_
