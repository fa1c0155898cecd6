// Decides who may see the page and press its buttons.
#ifndef HANGDOG_SERVER_WEB_GUARD_H_
#define HANGDOG_SERVER_WEB_GUARD_H_

#include <string>
#include <vector>

#include "server/http/message.h"

namespace hangdog::web {

enum class Entry : unsigned char {
  kAllowed,
  // A page of another origin made the browser send it.
  kForeignSite,
  kNoKey,
};

// One of `keys` must come as a bearer token, or as "key" in the query. A browser sends neither by
// itself, so a site that points a name of its own at this machine gains nothing.
Entry CheckEntry(const http::Request& request, const std::vector<std::string>& keys);

}  // namespace hangdog::web

#endif  // HANGDOG_SERVER_WEB_GUARD_H_
