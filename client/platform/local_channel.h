// Streams of bytes between processes of one user on one machine.
#ifndef HANGDOG_CLIENT_PLATFORM_LOCAL_CHANNEL_H_
#define HANGDOG_CLIENT_PLATFORM_LOCAL_CHANNEL_H_

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace hangdog::platform {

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

#endif  // HANGDOG_CLIENT_PLATFORM_LOCAL_CHANNEL_H_
