#include "client/platform/stop_request.h"

#include <atomic>
#include <csignal>

#include "client/platform/parent_channel.h"

namespace hangdog::platform {
namespace {

std::atomic<bool> requested = false;

void NoteRequest(int /*signal*/) { requested = true; }

}  // namespace

void BecomeServer() {
  BecomeBackgroundService();
  std::signal(SIGINT, NoteRequest);
  std::signal(SIGTERM, NoteRequest);
}

bool StopWasRequested() { return requested; }

}  // namespace hangdog::platform
