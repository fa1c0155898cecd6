// What hangdog says of itself, as opposed to a job.
#ifndef HANGDOG_CLI_NOTICE_H_
#define HANGDOG_CLI_NOTICE_H_

#include "absl/strings/string_view.h"

namespace hangdog::cli {

// One harmless line on stderr, from any thread.
void ShowNotice(absl::string_view text);

}  // namespace hangdog::cli

#endif  // HANGDOG_CLI_NOTICE_H_
