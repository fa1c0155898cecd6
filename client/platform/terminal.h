// Whether a person is looking at this process's output.
#ifndef HANGDOG_CLIENT_PLATFORM_TERMINAL_H_
#define HANGDOG_CLIENT_PLATFORM_TERMINAL_H_

namespace hangdog::platform {

// Whether stdout is a terminal that takes escape sequences. Where it must be asked to, it is.
bool PrepareStdoutForEscapes();

}  // namespace hangdog::platform

#endif  // HANGDOG_CLIENT_PLATFORM_TERMINAL_H_
