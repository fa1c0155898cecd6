// Answers the live page's requests, and those for /metrics.
#ifndef HANGDOG_SERVER_WEB_SITE_H_
#define HANGDOG_SERVER_WEB_SITE_H_

#include <atomic>
#include <string>
#include <vector>

#include "proto/util/view_source.h"
#include "server/http/server.h"

namespace hangdog::web {

// Thread-safe.
class Site {
 public:
  // A request must bring one of `keys`, as a bearer token or as "key" in the query.
  Site(ViewSource& source, std::vector<std::string> keys);

  http::Response Handle(const http::Request& request);

 private:
  http::Response Authorize(const http::Request& request);
  http::Response Route(const http::Request& request);
  http::Response Stacks(const std::string& job);

  ViewSource& source_;
  const std::vector<std::string> keys_;
  const std::string document_;
  const std::string policy_;
  std::atomic<int> stack_requests_ = 0;
};

}  // namespace hangdog::web

#endif  // HANGDOG_SERVER_WEB_SITE_H_
