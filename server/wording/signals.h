// What a process's death by a signal means. On Windows, Exit.signal holds the crash in words and
// its code: "an access violation (0xC0000005)".
#ifndef HANGDOG_SERVER_WORDING_SIGNALS_H_
#define HANGDOG_SERVER_WORDING_SIGNALS_H_

#include <string>
#include <string_view>

namespace hangdog::diagnosis {

// As gloo ends a process in which one of its threads has thrown.
bool IsAbort(std::string_view signal);

// Windows refused the process the memory that it needed to start or to grow its stack.
bool IsRefusedCommit(std::string_view signal);

// Whole sentences.
std::string SignalAdvice(const std::string& signal);

}  // namespace hangdog::diagnosis

#endif  // HANGDOG_SERVER_WORDING_SIGNALS_H_
