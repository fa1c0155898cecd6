// One process of the job: what it says of itself, what its parent says, and what the OS shows.
#ifndef HANGDOG_CLIENT_AGENT_PROCESS_WATCHED_PROCESS_H_
#define HANGDOG_CLIENT_AGENT_PROCESS_WATCHED_PROCESS_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/time/time.h"
#include "client/agent/events/probe_file.h"
#include "client/agent/events/process_log.h"
#include "client/agent/evidence/stack_collector.h"
#include "client/agent/process/activity_meter.h"
#include "client/agent/process/cpu_meter.h"
#include "client/agent/process/effort_sampler.h"
#include "client/agent/process/save_meter.h"
#include "client/platform/process.h"

namespace hangdog::agent {

// How a process was found.
struct Sighting {
  platform::LocalPid local;
  // Our number for it. One that was gone from another namespace before it was seen keeps its own.
  platform::Pid pid = 0;
  // Null for a process that is already gone.
  std::unique_ptr<platform::ProcessHandle> handle;
  // It is the root or below it, and not the child of some daemon that was given the variables.
  bool supervised = false;
};

class WatchedProcess {
 public:
  WatchedProcess(int64_t id, Sighting sighting, std::filesystem::path run_dir, absl::Time started);

  int64_t id() const { return id_; }
  platform::Pid pid() const { return pid_; }
  platform::Pid parent() const {
    return local_.pid_namespace == 0 ? log_->hello().parent_pid() : info_.parent;
  }
  platform::LocalPid local_pid() const { return local_; }
  bool IsKnownAs(platform::LocalPid local) const;
  bool supervised() const { return supervised_; }
  // It seemed to have gone, but has not. Nothing that is known of it is evidence any more.
  bool hidden() const { return hidden_; }
  const platform::ProcessHandle* handle() const { return exited_ ? nullptr : handle_.get(); }
  absl::Time started() const { return started_; }
  const std::optional<absl::Time>& exited() const { return exited_; }
  bool has_probe() const { return has_probe_; }
  bool is_worker() const { return known_.worker() || log_->hello().worker(); }
  // It has joined a group, or torch has started it to.
  bool is_rank() const { return log_->is_rank() || known_.slot().by_torch(); }
  ProcessLog& log() { return *log_; }
  const ProcessLog& log() const { return *log_; }
  // The fields of the summary that others set: its launch slot, and its owner if it is a worker.
  v1::Process& known() { return known_; }
  const v1::Process& known() const { return known_; }

  // The id of the process that would end this one on its way out; 0 if none would.
  int64_t ends_with() const { return ends_with_; }
  void set_ends_with(int64_t id) { ends_with_ = id; }

  // The process so far was only a stub. This one, which it has started, is watched in its place.
  void PassTo(platform::Pid pid);

  // A second file replaces the first: the process has run exec.
  void Attach(platform::LocalPid local, std::shared_ptr<ProbeFile> file,
              std::filesystem::path path);

  // Looks at the process and reads its rings. Returns the notes that concern others.
  std::vector<TimedNote> Refresh(absl::Time now);

  // In place of Refresh and MeasureActivity, for a rank that makes calls: only reads its rings.
  std::vector<TimedNote> Skim(absl::Time now);
  bool HasNewNotes() const { return file_ != nullptr && file_->HasNewNotes(); }
  bool HasNewEvents() const { return file_ != nullptr && file_->HasNewEvents(); }
  // Follows Refresh. `connections` is null if they were not listed at this look.
  void MeasureActivity(absl::Time now, const absl::flat_hash_set<platform::Pid>& ranks,
                       const std::vector<platform::Connection>* connections);
  std::vector<platform::Pid> Family() const { return sampler_.Family(pid_); }
  bool made_calls() const { return made_calls_; }

  void NoteExit(platform::ExitStatus status, absl::Time time);
  // Its launcher has sent it a signal to end it; with 0, hangdog is ending it.
  void NoteDismissal(int signal, absl::Time time);
  // Nobody was looking until now.
  void NoteDisturbance(absl::Time now) { undisturbed_since_ = now; }

  v1::Process Summarize(absl::Time now) const;
  StackTarget AsStackTarget(absl::Time now) const;

 private:
  std::vector<TimedNote> ReadRings(absl::Time now);
  void NoteCalls(absl::Time now);
  void Bury(absl::Time now);
  void ReadLastTrace();
  void ReleaseFiles();
  // Our number for a thread that the process has named; 0 if it has gone.
  platform::ThreadId OurThread(platform::ThreadId local);
  bool GilHeld(absl::Time now) const;
  std::vector<platform::ThreadId> OwnThreads() const;
  bool HasBackgroundThread() const;
  v1::Activity DescribeActivity(absl::Time now) const;
  std::filesystem::path OwnFile(std::string_view suffix) const;

  int64_t id_;
  platform::Pid pid_;
  platform::Pid started_as_;
  platform::LocalPid local_;
  // Whether `pid_` is our number for it.
  bool located_;
  bool supervised_;
  bool hidden_ = false;
  absl::flat_hash_map<platform::ThreadId, platform::ThreadId> our_threads_;
  std::unique_ptr<platform::ProcessHandle> handle_;
  // Keeps `started_as_` from being given to another process.
  std::unique_ptr<platform::ProcessHandle> stub_;
  std::filesystem::path run_dir_;
  std::filesystem::path first_folder_;
  absl::Time started_;
  v1::Process known_;
  int64_t ends_with_ = 0;

  bool has_probe_ = false;
  std::shared_ptr<ProbeFile> file_;
  std::filesystem::path file_path_;
  // What the names of its other files begin with.
  std::string own_name_;
  std::unique_ptr<ProcessLog> log_ = std::make_unique<ProcessLog>();
  Pulse pulse_;
  bool sees_traffic_ = true;
  bool made_calls_ = false;
  bool new_stack_ = false;
  absl::Time last_moved_ = absl::InfinitePast();

  platform::ProcessInfo info_;
  EffortSampler sampler_;
  ActivityMeter meter_;
  CpuMeter cpu_;
  SaveMeter saves_;
  absl::Time undisturbed_since_ = absl::InfinitePast();
  std::optional<absl::Time> frozen_since_;

  std::optional<absl::Time> exited_;
  bool buried_ = false;
  std::optional<platform::ExitStatus> exit_status_;
  google::protobuf::RepeatedPtrField<v1::Frame> fatal_frames_;
  bool aborted_ = false;
  std::optional<absl::Time> dismissed_;
  absl::flat_hash_set<int> signals_sent_;
};

}  // namespace hangdog::agent

#endif  // HANGDOG_CLIENT_AGENT_PROCESS_WATCHED_PROCESS_H_
