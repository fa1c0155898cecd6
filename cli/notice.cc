#include "cli/notice.h"

#include <string>

#include "cli/show_text.h"
#include "client/launch/messages.h"

namespace hangdog::cli {

void ShowNotice(absl::string_view text) {
  ShowText("hangdog: " + launch::Printable(std::string(text)) + "\n");
}

}  // namespace hangdog::cli
