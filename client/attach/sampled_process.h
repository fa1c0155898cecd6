// Follows one process from outside: where its threads are, since when, and whether it works.
#ifndef HANGDOG_CLIENT_ATTACH_SAMPLED_PROCESS_H_
#define HANGDOG_CLIENT_ATTACH_SAMPLED_PROCESS_H_

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "absl/status/status.h"
#include "client/agent/process/activity_meter.h"
#include "client/attach/job_finder.h"
#include "client/attach/python_stack.h"
#include "hangdog/v1/sample.pb.h"

namespace hangdog::attach {

// Different objects may be used by different threads at once.
class SampledProcess {
 public:
  // Both must outlive it.
  SampledProcess(agent::System& system, const TorchProcess& process);

  // Measures what it has used. To be called several times between two readings of its stacks.
  void Poll(const absl::flat_hash_set<Pid>& ranks,
            const std::vector<platform::Connection>& connections);
  // Only a rank's threads can wait for others. It blocks for up to some seconds.
  void ReadStacks(bool is_rank);

  // Fills in all but who it is. A rank that `has_peers` is not meant to wait for a person.
  void Describe(v1::SampledProcess& sampled, bool has_peers) const;

  const TorchProcess& process() const { return *process_; }
  const std::vector<PythonThread>& threads() const { return threads_; }
  const absl::Status& status() const { return status_; }
  std::vector<Pid> TreePids() const { return activity_.TreePids(process_->pid); }
  // When its main thread had last run before it was first seen, as far as is known.
  absl::Time first_asleep() const { return first_asleep_; }
  // A rank that waits for its DataLoader wakes every few seconds, and a stuck worker does not.
  void NoteWorkerAsleep(absl::Time since) { first_asleep_ = std::min(first_asleep_, since); }

 private:
  // A thread, for as long as it stays at the same lines.
  struct Stay {
    size_t lines = 0;
    // Of the user's variables, which tell one turn of a loop from the next.
    size_t values = 0;
    absl::Time since;
    // When the latest sleep that it was found in will be over.
    absl::Time sleep_ends = absl::InfinitePast();
    std::optional<v1::SampledWait> wait;
    absl::Duration cpu;
    // Since the last reading: the polls, and those in which it had run.
    int polls = 0;
    int polls_run = 0;
    bool has_read_native = false;
    // The close looks that have not seen it move.
    int still_looks = 0;
  };

  void Follow(const PythonThread& thread, bool is_rank, absl::Time now);
  void LookCloser(const PythonThread& thread, Stay& stay, bool spins, absl::Time now);
  absl::Duration CpuOf(ThreadId thread) const;

  agent::System* system_;
  const TorchProcess* process_;
  std::unique_ptr<platform::ProcessHandle> handle_;
  std::optional<platform::ProcessInfo> info_;
  absl::Time began_;
  // The meters know nothing of the time since.
  absl::Time polled_at_;
  // The latest poll or reading.
  absl::Time seen_at_;
  absl::Time first_asleep_;
  agent::ActivityMeter activity_;
  agent::SaveMeter saves_;
  std::vector<PythonThread> threads_;
  absl::Status status_;
  std::map<ThreadId, Stay> stays_;
  // The lines and values that its threads have been seen with.
  std::set<size_t> seen_;
  bool is_somewhere_new_ = false;
  bool moved_ = false;
  // Its stacks, since the last poll.
  bool was_read_ = false;
};

}  // namespace hangdog::attach

#endif  // HANGDOG_CLIENT_ATTACH_SAMPLED_PROCESS_H_
