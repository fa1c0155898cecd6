// For a server that ends in good order when it is asked to.
#ifndef HANGDOG_CLIENT_PLATFORM_STOP_REQUEST_H_
#define HANGDOG_CLIENT_PLATFORM_STOP_REQUEST_H_

namespace hangdog::platform {

// As BecomeBackgroundService, except that Ctrl-C and TERM are noted.
void BecomeServer();

bool StopWasRequested();

}  // namespace hangdog::platform

#endif  // HANGDOG_CLIENT_PLATFORM_STOP_REQUEST_H_
