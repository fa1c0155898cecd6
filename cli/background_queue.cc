#include "cli/background_queue.h"

#include <utility>

namespace hangdog::cli {

BackgroundQueue::~BackgroundQueue() {
  {
    const absl::MutexLock lock(&mutex_);
    closing_ = true;
  }
  thread_.join();
}

std::future<void> BackgroundQueue::Add(std::function<void()> task) {
  const absl::MutexLock lock(&mutex_);
  return tasks_.emplace_back(Task{std::move(task)}).done.get_future();
}

void BackgroundQueue::Run() {
  const auto has_news = [this] { return closing_ || !tasks_.empty(); };
  while (true) {
    Task task;
    {
      const absl::MutexLock lock(&mutex_, absl::Condition(&has_news));
      if (tasks_.empty()) return;
      task = std::move(tasks_.front());
      tasks_.pop_front();
    }
    task.run();
    task.done.set_value();
  }
}

}  // namespace hangdog::cli
