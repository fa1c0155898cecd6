// Answers the live page's requests, and those for /metrics.
#ifndef HANGDOG_SERVER_WEB_SITE_H_
#define HANGDOG_SERVER_WEB_SITE_H_

#include <atomic>
#include <string>
#include <vector>

#include "server/http/message.h"
#include "server/status/source.h"

namespace hangdog::web {

// Thread-safe.
class Site {
 public:
  // A request must bring one of `keys`.
  Site(status::Source& source, std::vector<std::string> keys);

  http::Response Answer(const http::Request& request);

 private:
  http::Response Admit(const http::Request& request);
  http::Response Route(const http::Request& request);
  http::Response Stacks(const std::string& job);

  status::Source& source_;
  const std::vector<std::string> keys_;
  const std::string document_;
  const std::string policy_;
  std::atomic<int> taking_stacks_ = 0;
};

}  // namespace hangdog::web

#endif  // HANGDOG_SERVER_WEB_SITE_H_
