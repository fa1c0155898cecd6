// Tells a process that saves from one that only logs.
#ifndef HANGDOG_CLIENT_AGENT_PROCESS_SAVE_METER_H_
#define HANGDOG_CLIENT_AGENT_PROCESS_SAVE_METER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/time/time.h"
#include "client/agent/process/activity_meter.h"
#include "client/agent/process/bucket.h"
#include "client/platform/process.h"

namespace hangdog::agent {

// As a bucket's size, this makes 32 KB a second bulk.
inline constexpr uint64_t kBulkBytes = 64 << 10;

class SaveMeter {
 public:
  // `family` is the process and then its children. `own_threads` are hangdog's.
  void Look(const std::vector<platform::ProcessInfo>& family,
            const std::vector<platform::ThreadId>& own_threads, absl::Time now);

  // What the threads were found in at the last look.
  StorageUse use() const { return use_; }
  // The last look that found files written in bulk, or a thread in a slow write.
  const std::optional<absl::Time>& last_save() const { return last_save_; }
  // The last that found another thread than the main one, or a child, writing in bulk.
  absl::Time last_background_save() const { return last_background_save_; }

 private:
  struct Writer {
    platform::Writes writes;
    // By descriptor and path.
    absl::flat_hash_map<std::pair<int, std::string>, uint64_t> positions;
  };

  // How many bytes of `process` have gone to files since `writer` was brought up to date, less
  // lines of text and all that went to `outputs`.
  static uint64_t TakeSavedBytes(const platform::ProcessInfo& process,
                                 const std::vector<std::string>& outputs, Writer& writer);
  // How many its main thread has written since the last look, if that can be told.
  std::optional<uint64_t> TakeMainThreadBytes(const platform::ProcessInfo& process);
  // Returns whether a thread is in a slow write.
  bool LookAtThreads(const std::vector<platform::ProcessInfo>& family,
                     const std::vector<std::string>& outputs,
                     const std::vector<platform::ThreadId>& own_threads);

  std::optional<absl::Time> last_look_;
  std::optional<absl::Time> last_save_;
  absl::Time last_background_save_ = absl::InfinitePast();
  platform::Writes main_thread_writes_;
  absl::flat_hash_map<platform::Pid, Writer> writers_;
  absl::flat_hash_map<platform::ThreadId, platform::Writes> writing_threads_;
  bool had_waits_ = false;
  StorageUse use_ = StorageUse::kNone;
  Bucket saved_{kBulkBytes};
};

// For a process that no meter has followed: whether it has ever written in bulk, or is in a write.
bool MayBeSaving(const platform::ProcessInfo& process);

}  // namespace hangdog::agent

#endif  // HANGDOG_CLIENT_AGENT_PROCESS_SAVE_METER_H_
