#include "server/web/page_server.h"

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "common/base/clocks.h"
#include "common/rpc/token_keys.h"

namespace hangdog::web {

absl::StatusOr<std::unique_ptr<PageServer>> PageServer::Start(ViewSource& source,
                                                              PageOptions options) {
  const absl::StatusOr<TokenKeys> keys = KeysOf(options.token);
  if (!keys.ok()) return keys.status();
  if (options.link_key.empty()) options.link_key = keys->page_key;
  if (options.server.certificate.empty()) {
    const absl::StatusOr<ServerIdentity> identity = NewServerIdentity(options.token);
    if (!identity.ok()) return identity.status();
    options.server.certificate = identity->certificate;
    options.server.key = identity->key;
    options.server.plain_on_loopback = true;
  }
  std::unique_ptr<PageServer> page(
      new PageServer(source, {options.token, keys->page_key, options.link_key}));
  auto server =
      http::Server::Start(options.server, std::bind_front(&PageServer::Handle, page.get()));
  HostPort& address = options.server.listen;
  if (const absl::Status& error = server.status(); !error.ok()) {
    const char* fix = absl::IsPermissionDenied(error)  ? "add --token-file, or use 127.0.0.1"
                      : absl::IsInvalidArgument(error) ? "check --tls-cert and --tls-key"
                                                       : "give --http another address or port";
    return absl::Status(error.code(), absl::StrCat("cannot show the page on ", address.text(), ": ",
                                                   error.message(), "; ", fix));
  }
  page->server_ = *std::move(server);
  address.port = page->server_->port();
  const bool plain = options.server.plain_on_loopback && IsLoopback(address.host);
  page->url_ =
      absl::StrCat(plain ? "http://" : "https://", address.text(), "/?key=", options.link_key);
  return page;
}

http::Response PageServer::Handle(const http::Request& request) {
  http::Response response = site_.Handle(request);
  // The page begins each poll with this one, and only a browser sends a referrer.
  if (request.path == "/api/jobs" && response.status == 200 &&
      request.headers.contains("referer")) {
    const absl::MutexLock lock(&mutex_);
    last_poll_ = std::chrono::steady_clock::now();
    polled_ = true;
  }
  return response;
}

void PageServer::AwaitFinalPoll() {
  constexpr std::chrono::seconds kMaxPollAge(3);
  constexpr absl::Duration kUntilNextPoll = absl::Milliseconds(1500);
  constexpr absl::Duration kRestOfPoll = absl::Milliseconds(500);
  {
    const absl::MutexLock lock(&mutex_);
    if (!last_poll_ || std::chrono::steady_clock::now() - *last_poll_ > kMaxPollAge) return;
    polled_ = false;
    if (!AwaitFlag(mutex_, polled_, kUntilNextPoll)) return;
  }
  absl::SleepFor(kRestOfPoll);
}

}  // namespace hangdog::web
