// Decides who may see the page and press its buttons.
#ifndef HANGDOG_SERVER_WEB_GUARD_H_
#define HANGDOG_SERVER_WEB_GUARD_H_

#include <string>

#include "server/http/message.h"

namespace hangdog::web {

enum class Entry : unsigned char {
  kAllowed,
  // Another site may have pointed a name of its own at this machine.
  kForeignHost,
  // A page of another origin made the browser send it.
  kForeignSite,
  kNoToken,
};

// With no `token`, only requests to a name of this machine's loopback get in.
Entry CheckEntry(const http::Request& request, const std::string& token);

}  // namespace hangdog::web

#endif  // HANGDOG_SERVER_WEB_GUARD_H_
