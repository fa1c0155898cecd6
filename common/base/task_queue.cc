#include "common/base/task_queue.h"

#include <utility>

#include "common/base/detached.h"

namespace hangdog {
namespace {

constexpr size_t kMaxWaiting = 64;

bool IsDone(const std::shared_future<void>& task, absl::Duration timeout = absl::ZeroDuration()) {
  return !task.valid() ||
         task.wait_for(absl::ToChronoMilliseconds(timeout)) == std::future_status::ready;
}

}  // namespace

void TaskQueue::State::RunAll() {
  while (true) {
    absl::ReleasableMutexLock lock(&mutex);
    has_thread = !waiting.empty();
    if (!has_thread) return;
    std::packaged_task<void()> task = std::move(waiting.front());
    waiting.pop_front();
    lock.Release();
    task();
  }
}

std::shared_future<void> TaskQueue::Add(std::function<void()> task) {
  const absl::MutexLock lock(&state_->mutex);
  if (!state_->has_thread) RunDetached([state = state_] { state->RunAll(); });
  state_->has_thread = true;
  // The future keeps this function alive, so it lets go of what it holds.
  auto once = [task = std::move(task)]() mutable { std::exchange(task, nullptr)(); };
  return state_->last = state_->waiting.emplace_back(std::move(once)).get_future();
}

bool TaskQueue::Run(std::function<void()> task, absl::Duration timeout) {
  absl::ReleasableMutexLock lock(&state_->mutex);
  if (state_->waiting.size() >= kMaxWaiting) return false;
  const bool is_stuck = !IsDone(state_->overdue);
  lock.Release();
  const std::shared_future<void> done = Add(std::move(task));
  if (is_stuck) return false;
  if (IsDone(done, timeout)) {
    done.get();
    return true;
  }
  const absl::MutexLock again(&state_->mutex);
  state_->overdue = done;
  return false;
}

bool TaskQueue::Wait(absl::Duration timeout) {
  absl::ReleasableMutexLock lock(&state_->mutex);
  const std::shared_future<void> last = state_->last;
  lock.Release();
  return IsDone(last, timeout);
}

}  // namespace hangdog
