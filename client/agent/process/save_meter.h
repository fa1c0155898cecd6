// Tells a process that saves from one that only logs.
#ifndef HANGDOG_CLIENT_AGENT_PROCESS_SAVE_METER_H_
#define HANGDOG_CLIENT_AGENT_PROCESS_SAVE_METER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "client/agent/process/system.h"

namespace hangdog::agent {

// A process, and then its descendants.
using ProcessTree = std::vector<platform::ProcessInfo>;

// Leaves out the processes in `excluded`, and what is below those.
ProcessTree ReadProcessTree(System& system, const platform::ProcessInfo& root,
                            absl::flat_hash_set<Pid> excluded);

// By how much a counter has risen. One that has started again has not.
inline uint64_t Increase(uint64_t before, uint64_t now) { return now > before ? now - before : 0; }

// A slow, steady trickle fills it as a burst does, and background noise never. The least rate that
// fills it is half its size a second.
class LeakyBucket {
 public:
  explicit LeakyBucket(double size) : size_(size) {}

  // Whether it has filled up, in which case it is emptied.
  bool Add(double amount, absl::Duration elapsed);

 private:
  double size_;
  double level_ = 0;
};

// As a bucket's size, this makes 32 KB a second bulk.
inline constexpr uint64_t kBulkBytes = 64 << 10;

enum class StorageUse : uint8_t {
  kNone,
  // A thread sleeps uninterruptibly.
  kWaiting,
  // A thread is inside a write, sync, close or rename.
  kWriting,
};

class SaveMeter {
 public:
  explicit SaveMeter(System& system) : system_(&system) {}

  // `own_threads` are hangdog's.
  void Measure(const ProcessTree& tree, const std::vector<ThreadId>& own_threads, absl::Time now);

  // What the threads were last found in.
  StorageUse use() const { return use_; }
  // When files were last found written in bulk, or a thread in a slow write.
  const std::optional<absl::Time>& last_save() const { return last_save_; }
  // When another thread than the main one, or a child, was last found writing in bulk.
  absl::Time last_background_save() const { return last_background_save_; }

 private:
  struct Writer {
    platform::Writes writes;
    // By descriptor and path.
    absl::flat_hash_map<std::pair<int, std::string>, uint64_t> positions;
  };

  // How many bytes of `process` have gone to files since `writer` was brought up to date, less
  // lines of text and all that went to `outputs`.
  uint64_t TakeSavedBytes(const platform::ProcessInfo& process,
                          const std::vector<std::string>& outputs, Writer& writer);
  // How many its main thread has written since the last call, if that can be told.
  std::optional<uint64_t> TakeMainThreadBytes(const platform::ProcessInfo& process);
  // Returns whether a thread is in a slow write.
  bool MeasureThreads(const ProcessTree& tree, const std::vector<std::string>& outputs,
                      const std::vector<ThreadId>& own_threads);

  System* system_;
  std::optional<absl::Time> measured_;
  std::optional<absl::Time> last_save_;
  absl::Time last_background_save_ = absl::InfinitePast();
  platform::Writes main_thread_writes_;
  absl::flat_hash_map<Pid, Writer> writers_;
  absl::flat_hash_map<ThreadId, platform::Writes> writing_threads_;
  bool had_waits_ = false;
  StorageUse use_ = StorageUse::kNone;
  LeakyBucket saved_{kBulkBytes};
};

// For a process that no meter has followed: whether it has ever written in bulk, or is in a write.
bool MayBeSaving(System& system, const platform::ProcessInfo& process);

}  // namespace hangdog::agent

#endif  // HANGDOG_CLIENT_AGENT_PROCESS_SAVE_METER_H_
