// Does tasks in order, on a thread of its own.
#ifndef HANGDOG_CLI_BACKGROUND_QUEUE_H_
#define HANGDOG_CLI_BACKGROUND_QUEUE_H_

#include <deque>
#include <functional>
#include <future>
#include <thread>

#include "absl/synchronization/mutex.h"

namespace hangdog::cli {

// Thread-safe.
class BackgroundQueue {
 public:
  BackgroundQueue() : thread_([this] { Run(); }) {}
  // Finishes the tasks that are left.
  ~BackgroundQueue();

  std::future<void> Add(std::function<void()> task) ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  struct Task {
    std::function<void()> run;
    std::promise<void> done;
  };

  void Run() ABSL_LOCKS_EXCLUDED(mutex_);

  absl::Mutex mutex_;
  std::deque<Task> tasks_ ABSL_GUARDED_BY(mutex_);
  bool closing_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread thread_;
};

}  // namespace hangdog::cli

#endif  // HANGDOG_CLI_BACKGROUND_QUEUE_H_
