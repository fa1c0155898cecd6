// Threads that nobody joins, for calls that may never return.
#ifndef HANGDOG_COMMON_BASE_DETACHED_H_
#define HANGDOG_COMMON_BASE_DETACHED_H_

#include <future>
#include <optional>
#include <thread>
#include <type_traits>
#include <utility>

#include "absl/time/time.h"

namespace hangdog {

// In place of std::thread::detach. If a thread ends before it is detached, MinGW's library can give
// its record to a new thread while it still uses that, after which a join throws or hangs.
template <typename Call>
void RunDetached(Call call) {
  std::promise<void> detached;
  std::thread([call = std::move(call), may_end = detached.get_future()]() mutable {
    call();
    may_end.wait();
  }).detach();
  detached.set_value();
}

// Runs a call that cannot be cancelled on a thread of its own. Unlike that of std::async, the
// future may be dropped without waiting, so `call` must own all that it uses.
template <typename Call>
std::future<std::invoke_result_t<Call>> StartDetached(Call call) {
  std::packaged_task<std::invoke_result_t<Call>()> task(std::move(call));
  auto result = task.get_future();
  RunDetached(std::move(task));
  return result;
}

// Nothing if `call` takes longer than `timeout`, in which case it is left running.
template <typename Call>
std::optional<std::invoke_result_t<Call>> CallWithTimeout(Call call, absl::Duration timeout) {
  auto result = StartDetached(std::move(call));
  if (result.wait_for(absl::ToChronoMilliseconds(timeout)) != std::future_status::ready) {
    return std::nullopt;
  }
  return result.get();
}

}  // namespace hangdog

#endif  // HANGDOG_COMMON_BASE_DETACHED_H_
