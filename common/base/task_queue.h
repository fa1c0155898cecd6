// Runs tasks that are slow or may never return, as on a dead mount.
#ifndef HANGDOG_COMMON_BASE_TASK_QUEUE_H_
#define HANGDOG_COMMON_BASE_TASK_QUEUE_H_

#include <deque>
#include <functional>
#include <future>
#include <memory>

#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"

namespace hangdog {

// Runs them in order, on a thread that lives only while there are some. The queue may be destroyed
// before they have run, so a task must own all that it uses, or be waited for. Thread-safe.
class TaskQueue {
 public:
  std::shared_future<void> Add(std::function<void()> task);

  // Whether `task` has returned within `timeout`. If not, it is still run when its turn comes,
  // unless very many wait. While an earlier task is overdue, this returns false at once.
  bool Run(std::function<void()> task, absl::Duration timeout);

  // Whether all the tasks so far, overdue or not, have returned within `timeout`.
  bool Wait(absl::Duration timeout);

 private:
  struct State {
    void RunAll() ABSL_LOCKS_EXCLUDED(mutex);

    absl::Mutex mutex;
    std::deque<std::packaged_task<void()>> waiting ABSL_GUARDED_BY(mutex);
    bool has_thread ABSL_GUARDED_BY(mutex) = false;
    std::shared_future<void> last ABSL_GUARDED_BY(mutex);
    std::shared_future<void> overdue ABSL_GUARDED_BY(mutex);
  };

  const std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace hangdog

#endif  // HANGDOG_COMMON_BASE_TASK_QUEUE_H_
