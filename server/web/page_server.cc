#include "server/web/page_server.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "common/base/clocks.h"
#include "common/rpc/token_keys.h"
#include "server/web/page_address.h"

namespace hangdog::web {

absl::StatusOr<std::unique_ptr<PageServer>> PageServer::Start(status::Source& source,
                                                              const PageOptions& options) {
  if (absl::Status status = CheckPageAddress(options.address, !options.loopback_only);
      !status.ok()) {
    return status;
  }
  const absl::StatusOr<TokenKeys> keys = KeysOf(options.token);
  if (!keys.ok()) return keys.status();
  const bool derives_certificate = options.certificate.empty();
  const absl::StatusOr<ServerIdentity> identity =
      derives_certificate ? NewServerIdentity(options.token)
                          : ServerIdentity{options.certificate, options.key};
  if (!identity.ok()) return identity.status();
  const std::string& link_key = options.link_key.empty() ? keys->page_key : options.link_key;
  HostPort address = *ParseHostPort(options.address);
  std::unique_ptr<PageServer> page(
      new PageServer(source, {options.token, keys->page_key, link_key}));
  auto server = http::Server::Start(
      {.listen = address,
       .loopback_only = options.loopback_only,
       .certificate = identity->certificate,
       .key = identity->key,
       .client_ca = options.client_ca,
       .plain_on_loopback = derives_certificate},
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
  const bool plain = derives_certificate && IsLoopback(address.host);
  page->url_ = absl::StrCat(plain ? "http://" : "https://", address.text(), "/?key=", link_key);
  return page;
}

http::Response PageServer::Answer(const http::Request& request) {
  http::Response response = site_.Answer(request);
  // The page begins each round of questions with this one, and only a browser sends a referrer.
  if (request.path == "/api/jobs" && response.status == 200 &&
      request.headers.contains("referer")) {
    const absl::MutexLock lock(&mutex_);
    last_look_ = std::chrono::steady_clock::now();
    looked_ = true;
  }
  return response;
}

void PageServer::AwaitLastLook() {
  constexpr std::chrono::seconds kLately(3);
  constexpr absl::Duration kUntilNextRound = absl::Milliseconds(1500);
  constexpr absl::Duration kRestOfRound = absl::Milliseconds(500);
  {
    const absl::MutexLock lock(&mutex_);
    if (!last_look_ || std::chrono::steady_clock::now() - *last_look_ > kLately) return;
    looked_ = false;
    if (!AwaitFlag(mutex_, looked_, kUntilNextRound)) return;
  }
  absl::SleepFor(kRestOfRound);
}

}  // namespace hangdog::web
