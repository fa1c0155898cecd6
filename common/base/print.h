// Writes to stderr, from any thread.
#ifndef HANGDOG_COMMON_BASE_PRINT_H_
#define HANGDOG_COMMON_BASE_PRINT_H_

#include <algorithm>
#include <iostream>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/string_view.h"

namespace hangdog {

// `text` with each control character replaced by '?', so that it stays one harmless line.
inline std::string Printable(std::string text) {
  std::ranges::replace_if(text, absl::ascii_iscntrl, '?');
  return text;
}

// After one failed write, as on a disk that was full for a while, std::cerr itself would drop all
// that follows.
inline void PrintText(const std::string& text) {
  std::ostream(std::cerr.rdbuf()) << text << std::flush;
}

// One line that begins with "hangdog: ".
inline void PrintMessage(absl::string_view text) {
  PrintText("hangdog: " + Printable(std::string(text)) + "\n");
}

}  // namespace hangdog

#endif  // HANGDOG_COMMON_BASE_PRINT_H_
