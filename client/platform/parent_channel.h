// For a process that serves the one that started it.
#ifndef HANGDOG_CLIENT_PLATFORM_PARENT_CHANNEL_H_
#define HANGDOG_CLIENT_PLATFORM_PARENT_CHANNEL_H_

#include <memory>
#include <optional>
#include <string>
#include <string_view>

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

// Makes this process deaf to the signals that are meant for the job around it, though Ctrl-Z still
// stops it, and lets it open as many files as it may. Programs that it runs are not deaf.
void BecomeBackgroundService();

// Whether such a process has been sent Ctrl-C or SIGTERM since the last call.
bool TakeStopSignal();

}  // namespace hangdog::platform

#endif  // HANGDOG_CLIENT_PLATFORM_PARENT_CHANNEL_H_
