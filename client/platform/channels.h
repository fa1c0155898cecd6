// Talking to other processes of this user on this machine.
#ifndef HANGDOG_CLIENT_PLATFORM_CHANNELS_H_
#define HANGDOG_CLIENT_PLATFORM_CHANNELS_H_

#include <atomic>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "client/platform/handle.h"

namespace hangdog::platform {

// Lines of text over handles that it does not own. One thread may read while any others write.
class LineStream {
 public:
  // kNoHandle leaves a direction out. On Windows, an output that is a pipe is made non-blocking.
  LineStream(RawHandle input, RawHandle output) : input_(input), output_(output) {}

  // The next line, without its newline. Nothing if none comes in time, and nothing at once when
  // the stream is closed.
  std::optional<std::string> ReadLine(absl::Duration timeout = absl::ZeroDuration());
  // Whether ReadLine has given every line, and met the end of the input.
  bool closed() const { return closed_; }
  RawHandle input() const { return input_; }

  // Never blocks and raises no signal. What does not fit is kept for a later call.
  void WriteLine(std::string_view line) ABSL_LOCKS_EXCLUDED(mutex_);
  // Writes as much as fits of what WriteLine has kept.
  void Flush() ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  // Waits for more input, but may return early. Tells whether any has come.
  bool Receive(absl::Duration timeout);
  // How much of `bytes` was written without blocking. Nothing if the reader has gone.
  std::optional<size_t> Send(std::string_view bytes) const;

  const RawHandle input_;
  const RawHandle output_;
  std::string received_;
  std::atomic<bool> closed_ = false;
  absl::Mutex mutex_;
  std::string unsent_ ABSL_GUARDED_BY(mutex_);
};

// This process's stdin and stdout, for one that serves its parent.
class ParentChannel : public LineStream {
 public:
  ParentChannel();
};

// The other end of a ParentChannel. The child's stdin closes when this process ends in any way.
class ChildChannel : public LineStream {
 public:
  // The child's stderr is dropped. The destructor kills the child, and does not wait for it.
  static absl::StatusOr<std::unique_ptr<ChildChannel>> Start(const std::vector<std::string>& argv);
  // For a child that `spawn` starts with the given stdin and stdout, and that the caller ends.
  static absl::StatusOr<std::unique_ptr<ChildChannel>> Connect(
      absl::FunctionRef<absl::Status(RawHandle in, RawHandle out)> spawn);
  ~ChildChannel() { kill_(); }

 private:
  ChildChannel(Handle from_child, Handle to_child);

  const Handle from_child_;
  const Handle to_child_;
  std::function<void()> kill_ = [] {};
};

// A stream of bytes, for one thread at a time.
class LocalConnection {
 public:
  explicit LocalConnection(Handle handle) : handle_(std::move(handle)) {}

  // Both block until all of the bytes are through, and return false once the peer has gone.
  bool Read(std::span<char> bytes);
  bool Write(std::string_view bytes);
  // Never blocks.
  bool PeerHasGone() const;

 private:
  const Handle handle_;
};

class LocalListener {
 public:
  // Only this user can connect. `folder` must be one that only this user can enter.
  static absl::StatusOr<std::unique_ptr<LocalListener>> Create(const std::filesystem::path& folder);

  // What a client opens, in UTF-8: the path of a Unix socket, or the name of a pipe.
  const std::string& name() const { return name_; }
  // Blocks. Null after a failure, which may pass.
  std::unique_ptr<LocalConnection> Accept();

 private:
  LocalListener(std::string name, Handle handle)
      : name_(std::move(name)), handle_(std::move(handle)) {}

  const std::string name_;
  Handle handle_;
};

}  // namespace hangdog::platform

#endif  // HANGDOG_CLIENT_PLATFORM_CHANNELS_H_
