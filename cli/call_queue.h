// Calls that may never return, as on a dead mount.
#ifndef HANGDOG_CLI_CALL_QUEUE_H_
#define HANGDOG_CLI_CALL_QUEUE_H_

#include <deque>
#include <functional>
#include <future>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"

namespace hangdog::cli {

// Makes them in order, on other threads. It can be destroyed while one hangs, so a call must own
// all that it uses. Thread-safe.
class CallQueue {
 public:
  // Whether `call` has returned within `timeout`. If not, it is still made when its turn comes,
  // unless very many wait. While an earlier call is overdue, this returns false at once.
  bool Call(std::function<void()> call, absl::Duration timeout) ABSL_LOCKS_EXCLUDED(mutex_);
  // Waits for the calls so far, overdue or not.
  void Await(absl::Duration timeout) ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  absl::Mutex mutex_;
  std::deque<std::shared_future<void>> unfinished_ ABSL_GUARDED_BY(mutex_);
  std::shared_future<void> overdue_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace hangdog::cli

#endif  // HANGDOG_CLI_CALL_QUEUE_H_
