// Decides from usage figures whether a process is working. No clock and no OS in here.
#ifndef HANGDOG_CLIENT_AGENT_PROCESS_ACTIVITY_METER_H_
#define HANGDOG_CLIENT_AGENT_PROCESS_ACTIVITY_METER_H_

#include <cstdint>
#include <string>

#include "absl/time/time.h"
#include "client/agent/process/bucket.h"

namespace hangdog::agent {

enum class StorageUse : uint8_t {
  kNone,
  // A thread sleeps uninterruptibly.
  kWaiting,
  // A thread is inside a write, sync, close or rename.
  kWriting,
};

// What a process did between two looks, leaving out its waiting threads and hangdog's own.
struct Effort {
  bool made_calls = false;
  bool new_stack = false;
  absl::Duration cpu;
  absl::Duration main_thread_cpu;
  absl::Duration children_cpu;
  uint64_t io_bytes = 0;
  uint64_t network_bytes = 0;
  StorageUse storage = StorageUse::kNone;
  bool saves = false;
  // Each has threads that wake up all the time.
  int groups = 0;
};

class ActivityMeter {
 public:
  explicit ActivityMeter(absl::Time now) : last_look_(now), last_work_(now), last_traffic_(now) {}

  void Add(const Effort& effort, absl::Time now);

  absl::Time last_work() const { return last_work_; }
  absl::Time last_traffic() const { return last_traffic_; }
  // Activity.sign of job.proto.
  const std::string& sign() const { return sign_; }

 private:
  absl::Time last_look_;
  absl::Time last_work_;
  absl::Time last_traffic_;
  std::string sign_;
  // In seconds of CPU and in bytes. A bucket fills at a rate of half its size a second: 3% of a
  // core for a process, but 0.7% for its main thread, which has no reason to run while it is idle.
  Bucket cpu_{0.06};
  Bucket main_thread_cpu_{0.014};
  Bucket children_cpu_{0.06};
  Bucket io_{4096};
  Bucket network_{4096};
};

}  // namespace hangdog::agent

#endif  // HANGDOG_CLIENT_AGENT_PROCESS_ACTIVITY_METER_H_
