// What a process's death by a signal means. On Windows, Exit.signal holds the crash in words and
// its code: "an access violation (0xC0000005)".
#ifndef HANGDOG_SERVER_WORDING_SIGNALS_H_
#define HANGDOG_SERVER_WORDING_SIGNALS_H_

#include <string>

namespace hangdog::wording {

// Whole sentences.
std::string SignalAdvice(const std::string& signal);

}  // namespace hangdog::wording

#endif  // HANGDOG_SERVER_WORDING_SIGNALS_H_
