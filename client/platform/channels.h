// Talking to other processes of this user on this machine.
#ifndef HANGDOG_CLIENT_PLATFORM_CHANNELS_H_
#define HANGDOG_CLIENT_PLATFORM_CHANNELS_H_

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace hangdog::platform {

class LineStream;

// Lines of text from stdin and to stdout. One thread may read while any others write.
class ParentChannel {
 public:
  ParentChannel();
  ~ParentChannel();

  // The next line, without its newline. Nothing if none comes in time, and nothing at once when
  // the channel is closed.
  std::optional<std::string> ReadLine(absl::Duration timeout);

  // Whether ReadLine has given every line, and met the end of the input.
  bool closed() const;

  // Never blocks and raises no signal. What does not fit is kept for a later call.
  void WriteLine(std::string_view line);

 private:
  std::unique_ptr<LineStream> stream_;
};

// The other end of a ParentChannel.
class ChildChannel {
 public:
  // The child's stdin closes when this process ends, however it ends. Its stderr is dropped.
  static absl::StatusOr<std::unique_ptr<ChildChannel>> Start(const std::vector<std::string>& argv);
  // Kills the child, and does not wait for it.
  virtual ~ChildChannel() = default;

  // The next line of its stdout, if that has come.
  virtual std::optional<std::string> ReadLine() = 0;
  // Whether ReadLine has given every line, and met the end of the output.
  virtual bool closed() const = 0;
};

// For one thread at a time.
class LocalConnection {
 public:
  virtual ~LocalConnection() = default;
  // Both block until all of the bytes are through, and return false once the peer has gone.
  virtual bool Read(std::span<char> bytes) = 0;
  virtual bool Write(std::string_view bytes) = 0;
  // Never blocks.
  virtual bool PeerHasGone() = 0;
};

class LocalListener {
 public:
  // Only this user can connect. `folder` must be one that only this user can enter.
  static absl::StatusOr<std::unique_ptr<LocalListener>> Create(const std::filesystem::path& folder);
  virtual ~LocalListener() = default;
  // What a client opens, in UTF-8: the path of a Unix socket, or the name of a pipe.
  virtual const std::string& name() const = 0;
  // Blocks. Null after a failure, which may pass.
  virtual std::unique_ptr<LocalConnection> Accept() = 0;
};

}  // namespace hangdog::platform

#endif  // HANGDOG_CLIENT_PLATFORM_CHANNELS_H_
