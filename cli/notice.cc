#include "cli/notice.h"

#include <iostream>
#include <string>

#include "client/launch/messages.h"

namespace hangdog::cli {

void ShowNotice(absl::string_view text) {
  std::cerr << "hangdog: " + launch::Printable(std::string(text)) + "\n" << std::flush;
}

}  // namespace hangdog::cli
