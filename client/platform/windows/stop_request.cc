#include <atomic>

#include "client/platform/system.h"
#include "client/platform/windows/win32.h"

namespace hangdog::platform {
namespace {

std::atomic<bool> requested = false;

BOOL WINAPI NoteRequest(DWORD event) {
  // A service is told when any user logs off.
  if (event == CTRL_LOGOFF_EVENT) return TRUE;
  requested = true;
  // Returning from these would end the process before it had saved its state.
  if (event == CTRL_CLOSE_EVENT || event == CTRL_SHUTDOWN_EVENT) Sleep(INFINITE);
  return TRUE;
}

}  // namespace

void BecomeServer() {
  BecomeBackgroundService();
  SetConsoleCtrlHandler(NoteRequest, TRUE);
}

bool StopWasRequested() { return requested; }

}  // namespace hangdog::platform
