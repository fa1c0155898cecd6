#include <atomic>
#include <csignal>

#include "client/platform/system.h"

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
