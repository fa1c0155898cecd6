#include "cli/notice.h"

#include <string>

#include "cli/show_text.h"
#include "client/supervisor/messages.h"

namespace hangdog::cli {

void ShowNotice(absl::string_view text) {
  ShowText("hangdog: " + supervisor::Printable(std::string(text)) + "\n");
}

}  // namespace hangdog::cli
