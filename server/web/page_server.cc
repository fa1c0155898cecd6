#include "server/web/page_server.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "server/web/page_address.h"

namespace hangdog::web {

absl::StatusOr<std::unique_ptr<PageServer>> PageServer::Start(view::Source& source,
                                                              const PageOptions& options) {
  if (absl::Status status = CheckPageAddress(options.address, !options.token.empty());
      !status.ok()) {
    return status;
  }
  HostPort address = *ParseHostPort(options.address);
  std::unique_ptr<PageServer> page(new PageServer(source, options.token));
  auto server = http::Server::Start(
      {.listen = address,
       .loopback_only = options.token.empty(),
       .certificate = options.certificate,
       .key = options.key,
       .client_ca = options.client_ca},
      [self = page.get()](const http::Request& request) { return self->Answer(request); });
  if (const absl::Status& error = server.status(); !error.ok()) {
    const char* mend = absl::IsPermissionDenied(error)  ? "add --token-file, or use 127.0.0.1"
                       : absl::IsInvalidArgument(error) ? "check --tls-cert and --tls-key"
                                                        : "give --http another address or port";
    return absl::Status(error.code(), absl::StrCat("cannot show the page on ", options.address,
                                                   ": ", error.message(), "; ", mend));
  }
  page->server_ = *std::move(server);
  address.port = page->server_->port();
  page->url_ =
      absl::StrCat(options.certificate.empty() ? "http://" : "https://", address.text(), "/");
  return page;
}

http::Response PageServer::Answer(const http::Request& request) {
  http::Response response = site_.Answer(request);
  // The page begins each round of questions with this one, and only a browser sends a referrer.
  if (request.path == "/api/jobs" && response.status == 200 &&
      request.headers.contains("referer")) {
    const absl::MutexLock lock(&mutex_);
    last_look_ = absl::Now();
    looked_ = true;
  }
  return response;
}

void PageServer::AwaitLastLook() {
  constexpr absl::Duration kLately = absl::Seconds(3);
  constexpr absl::Duration kUntilNextRound = absl::Milliseconds(1500);
  constexpr absl::Duration kRestOfRound = absl::Milliseconds(500);
  {
    const absl::MutexLock lock(&mutex_);
    if (absl::Now() - last_look_ > kLately) return;
    looked_ = false;
    if (!mutex_.AwaitWithTimeout(absl::Condition(&looked_), kUntilNextRound)) return;
  }
  absl::SleepFor(kRestOfRound);
}

}  // namespace hangdog::web
