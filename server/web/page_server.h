// The live page on a port.
#ifndef HANGDOG_SERVER_WEB_PAGE_SERVER_H_
#define HANGDOG_SERVER_WEB_PAGE_SERVER_H_

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "server/web/site.h"

namespace hangdog::web {

struct PageOptions {
  // With no certificate, one is derived from the token, and clients on this machine may go without
  // TLS.
  http::ServerOptions server;
  // It opens the page, and so does the page key that is derived from it.
  std::string token;
  // A third key, for the link. If it is empty, the link holds the page key.
  std::string link_key;
};

class PageServer {
 public:
  // `source` must outlive the server. The error is one line that names the fix.
  static absl::StatusOr<std::unique_ptr<PageServer>> Start(ViewSource& source, PageOptions options);

  // "http://127.0.0.1:8080/?key=KEY"
  const std::string& url() const { return url_; }

  // For a process that is about to exit. If a browser is showing the page, this waits up to 2 s for
  // it to fetch how the job ended. Otherwise it returns at once.
  void AwaitFinalPoll() ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  PageServer(ViewSource& source, std::vector<std::string> keys) : site_(source, std::move(keys)) {}

  http::Response Handle(const http::Request& request) ABSL_LOCKS_EXCLUDED(mutex_);

  Site site_;
  std::string url_;
  absl::Mutex mutex_;
  std::optional<std::chrono::steady_clock::time_point> last_poll_ ABSL_GUARDED_BY(mutex_);
  bool polled_ ABSL_GUARDED_BY(mutex_) = false;
  // Last, so that its threads end first.
  std::unique_ptr<http::Server> server_;
};

}  // namespace hangdog::web

#endif  // HANGDOG_SERVER_WEB_PAGE_SERVER_H_
