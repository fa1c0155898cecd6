// Lines over a pair of descriptors. Nothing outside this folder includes it.
#ifndef HANGDOG_CLIENT_PLATFORM_LINE_STREAM_H_
#define HANGDOG_CLIENT_PLATFORM_LINE_STREAM_H_

#include <atomic>
#include <optional>
#include <string>
#include <string_view>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"

namespace hangdog::platform {

// Has the contract of ParentChannel. It does not own the descriptors; kNone leaves a direction out.
class LineStream {
 public:
#ifdef _WIN32
  // A handle. A pipe that is given as the output is made non-blocking.
  using End = void*;
  static constexpr End kNone = nullptr;
#else
  using End = int;
  static constexpr End kNone = -1;
#endif

  LineStream(End input, End output) : input_(input), output_(output) {}

  std::optional<std::string> ReadLine(absl::Duration timeout);
  bool closed() const { return closed_; }
  void WriteLine(std::string_view line) ABSL_LOCKS_EXCLUDED(mutex_);

  // Writes as much as fits of what WriteLine has kept.
  void Flush() ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  // Waits for more input, but may return early. Tells whether any has come.
  bool Receive(absl::Duration timeout);
  // How much of `bytes` was written without blocking. Nothing if the reader has gone.
  std::optional<size_t> Send(std::string_view bytes) const;

  const End input_;
  const End output_;
  std::string received_;
  std::atomic<bool> closed_ = false;
  absl::Mutex mutex_;
  std::string unsent_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace hangdog::platform

#endif  // HANGDOG_CLIENT_PLATFORM_LINE_STREAM_H_
