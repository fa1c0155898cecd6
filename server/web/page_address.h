// Where the page may listen.
#ifndef HANGDOG_SERVER_WEB_PAGE_ADDRESS_H_
#define HANGDOG_SERVER_WEB_PAGE_ADDRESS_H_

#include <string>

#include "absl/status/status.h"

namespace hangdog::web {

// `address` must be HOST:PORT, and loopback unless there is a token. The error names the mend.
absl::Status CheckPageAddress(const std::string& address, bool has_token);

}  // namespace hangdog::web

#endif  // HANGDOG_SERVER_WEB_PAGE_ADDRESS_H_
