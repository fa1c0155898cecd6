#include <atomic>

#include "client/platform/channels.h"
#include "client/platform/line_stream.h"
#include "client/platform/system.h"
#include "client/platform/windows/win32.h"

namespace hangdog::platform {
namespace {

std::atomic<bool> has_stop_signal = false;

BOOL WINAPI Ignore(DWORD event) {
  if (event != CTRL_LOGOFF_EVENT) has_stop_signal = true;
  // A process is ended as soon as it returns from this one, and the job still has a few seconds.
  if (event == CTRL_CLOSE_EVENT) Sleep(INFINITE);
  return TRUE;
}

}  // namespace

ParentChannel::ParentChannel()
    : stream_(std::make_unique<LineStream>(GetStdHandle(STD_INPUT_HANDLE),
                                           GetStdHandle(STD_OUTPUT_HANDLE))) {}

void BecomeBackgroundService() {
  SetConsoleCtrlHandler(Ignore, TRUE);
  // Nobody is there to close a dialog about a crash or a missing library.
  SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX | SEM_NOOPENFILEERRORBOX);
}

bool TakeStopSignal() { return has_stop_signal.exchange(false); }

}  // namespace hangdog::platform
