#include "cli/call_queue.h"

#include <cstddef>
#include <utility>

#include "client/platform/timeout.h"

namespace hangdog::cli {
namespace {

constexpr size_t kMostWaiting = 64;

bool IsDone(const std::shared_future<void>& call, absl::Duration timeout = absl::ZeroDuration()) {
  return !call.valid() ||
         call.wait_for(absl::ToChronoMilliseconds(timeout)) == std::future_status::ready;
}

}  // namespace

bool CallQueue::Call(std::function<void()> call, absl::Duration timeout) {
  std::shared_future<void> done;
  {
    const absl::MutexLock lock(&mutex_);
    while (!unfinished_.empty() && IsDone(unfinished_.front())) unfinished_.pop_front();
    if (unfinished_.size() == kMostWaiting) return false;
    std::shared_future<void> before;
    if (!unfinished_.empty()) before = unfinished_.back();
    // The future keeps this function alive, so it lets go of what it holds.
    done = platform::StartDetached([before, call = std::move(call)]() mutable {
      if (before.valid()) std::exchange(before, {}).wait();
      std::exchange(call, nullptr)();
    });
    unfinished_.push_back(done);
    if (!IsDone(overdue_)) return false;
  }
  if (IsDone(done, timeout)) {
    done.get();
    return true;
  }
  const absl::MutexLock lock(&mutex_);
  overdue_ = done;
  return false;
}

void CallQueue::Await(absl::Duration timeout) {
  std::shared_future<void> last;
  {
    const absl::MutexLock lock(&mutex_);
    if (!unfinished_.empty()) last = unfinished_.back();
  }
  IsDone(last, timeout);
}

}  // namespace hangdog::cli
