#ifndef HANGDOG_CLIENT_PLATFORM_TIMEOUT_H_
#define HANGDOG_CLIENT_PLATFORM_TIMEOUT_H_

#include "common/base/detached.h"

namespace hangdog::platform {
using hangdog::CallWithTimeout;
using hangdog::RunDetached;
using hangdog::StartDetached;
}  // namespace hangdog::platform

#endif  // HANGDOG_CLIENT_PLATFORM_TIMEOUT_H_
