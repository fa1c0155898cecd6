// Finds the job's processes: by the files that their probes make, and by their parents' notes.
#ifndef HANGDOG_CLIENT_AGENT_PROCESS_PROCESS_FINDER_H_
#define HANGDOG_CLIENT_AGENT_PROCESS_PROCESS_FINDER_H_

#include <filesystem>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "client/agent/process/watched_process.h"

namespace hangdog::agent {

// The latest process with this pid; null if there is none.
WatchedProcess* FindProcess(Processes& processes, LocalPid local);

// Adds to `processes`, and removes nothing. Not thread-safe.
class ProcessFinder {
 public:
  struct NewProbes {
    std::vector<WatchedProcess*> owners;
    // These two keep processes from being watched.
    std::vector<std::string> unreadable_files;
    bool has_hidden_process = false;
  };

  // `root` and the processes below it are marked as supervised.
  ProcessFinder(System& system, Processes& processes, std::filesystem::path run_dir, Pid root)
      : system_(system), processes_(processes), run_dir_(std::move(run_dir)), root_(root) {}

  NewProbes OpenNewProbes();
  void AddChild(const WatchedProcess& parent, const v1::Note::ChildStarted& started,
                absl::Time time);

 private:
  // Null if the process cannot be seen. One that is not below the root may have been given the pid
  // of another that has gone, so it must pass `is_expected`.
  WatchedProcess* Add(LocalPid local, platform::Located located, absl::Time started,
                      absl::FunctionRef<bool(Pid)> is_expected);
  // The entry for the process that has opened a probe, which is made if there is none.
  WatchedProcess* OwnerOf(LocalPid local, const ProbeFile& file, const std::filesystem::path& path);

  System& system_;
  Processes& processes_;
  const std::filesystem::path run_dir_;
  const Pid root_;
  int64_t last_id_ = 0;
  std::set<std::filesystem::path> opened_;
};

}  // namespace hangdog::agent

#endif  // HANGDOG_CLIENT_AGENT_PROCESS_PROCESS_FINDER_H_
