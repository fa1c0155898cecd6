#ifndef HANGDOG_CLI_SHOW_TEXT_H_
#define HANGDOG_CLI_SHOW_TEXT_H_

#include <iostream>
#include <string>

namespace hangdog::cli {

// Writes to stderr, from any thread. After one failed write, as on a disk that was full for a
// while, std::cerr itself would drop all that follows.
inline void ShowText(const std::string& text) {
  std::ostream(std::cerr.rdbuf()) << text << std::flush;
}

}  // namespace hangdog::cli

#endif  // HANGDOG_CLI_SHOW_TEXT_H_
