#include "server/http/post.h"

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "common/base/clocks.h"
#include "common/base/detached.h"
#include "server/http/httplib.h"
#include "server/http/os.h"

namespace hangdog::http {
namespace {

using Clock = std::chrono::steady_clock;

struct Outcome {
  httplib::Response response;
  httplib::Error error = httplib::Error::Success;
  // The request has got no further than the proxy's CONNECT.
  bool from_proxy = false;
  // Why the server's certificate was refused, or empty.
  std::string certificate_error;
};

// It is seconds or a date. Zero if there is none.
absl::Duration RetryAfter(const httplib::Response& response) {
  constexpr char kDate[] = "%a, %d %b %Y %H:%M:%S GMT";
  const std::string text = response.get_header_value("Retry-After");
  if (double seconds = 0; absl::SimpleAtod(text, &seconds) && seconds >= 0) {
    return absl::Seconds(seconds);
  }
  absl::Time then;
  if (!absl::ParseTime(kDate, text, &then, nullptr)) return absl::ZeroDuration();
  // The server's clock need not agree with ours.
  absl::Time now;
  if (!absl::ParseTime(kDate, response.get_header_value("Date"), &now, nullptr)) now = WallNow();
  return std::max(then - now, absl::ZeroDuration());
}

// The library's own check knows only where the building machine kept its certificates. `host` and
// `error` must outlive the client.
std::unique_ptr<httplib::ClientImpl> NewTlsClient(const std::string& host, int port,
                                                  std::string& error) {
  auto client = std::make_unique<httplib::SSLClient>(host, port);
  if (!client->is_valid()) return client;
  auto* const context = static_cast<SSL_CTX*>(client->tls_context());
  TrustSystemRoots(context, host.c_str());
  X509_VERIFY_PARAM* const expected = SSL_CTX_get0_param(context);
  const bool knows_host = X509_VERIFY_PARAM_set1_ip_asc(expected, host.c_str()) == 1 ||
                          X509_VERIFY_PARAM_set1_host(expected, host.c_str(), 0) == 1;
  client->enable_server_certificate_verification(false);
  client->set_session_verifier([knows_host, &error](httplib::tls::session_t session) {
    const SSL* const tls = static_cast<SSL*>(session);
    const bool is_checked = knows_host && SSL_get0_peer_certificate(tls) != nullptr;
    const auto result = is_checked ? SSL_get_verify_result(tls) : X509_V_ERR_UNSPECIFIED;
    if (result == X509_V_OK) return httplib::SSLVerifierResponse::CertificateAccepted;
    error = X509_verify_cert_error_string(result);
    return httplib::SSLVerifierResponse::CertificateRejected;
  });
  return client;
}

void AddCredentials(const char* header, const Url& url, httplib::Headers& headers) {
  if (url.credentials.empty()) return;
  headers.emplace(header, "Basic " + absl::Base64Escape(url.credentials));
}

Outcome Send(const PostRequest& post) {
  const Url& url = post.url;
  const Clock::time_point start = Clock::now();
  const std::chrono::milliseconds timeout = absl::ToChronoMilliseconds(post.timeout);
  Outcome outcome;
  const std::unique_ptr<httplib::ClientImpl> client =
      url.tls ? NewTlsClient(url.address.host, url.port(), outcome.certificate_error)
              : std::make_unique<httplib::ClientImpl>(url.address.host, url.port());
  client->set_connection_timeout(timeout);
  client->set_write_timeout(timeout);
  client->set_max_timeout(timeout);
  client->set_default_headers({{"User-Agent", "hangdog"}});
  if (post.proxy) client->set_proxy(post.proxy->address.host, post.proxy->port());
  client->set_header_writer([&](httplib::Stream& out, httplib::Headers& headers) -> ssize_t {
    // The caller has given up, and may be trying again.
    if (Clock::now() - start > timeout) return -1;
    outcome.from_proxy = !headers.contains("Content-Type");
    // Left to the library, each of the two passwords would go to both the proxy and the server.
    const bool to_proxy = post.proxy && (outcome.from_proxy || !url.tls);
    if (to_proxy) AddCredentials("Proxy-Authorization", *post.proxy, headers);
    if (!outcome.from_proxy) {
      AddCredentials("Authorization", url, headers);
      // The library has encoded the query anew, but a signed URL must stay as it is.
      dynamic_cast<httplib::detail::BufferStream&>(out) = {};
      out.write(absl::StrCat("POST ", to_proxy ? "http://" + url.address.text() : "", url.target,
                             " HTTP/1.1\r\n"));
    }
    return httplib::detail::write_headers(out, headers);
  });
  httplib::Request request{.method = "POST",
                           .path = "/",
                           .headers = {{"Content-Type", "application/json"}},
                           .body = post.body,
                           // The response's body is of no use, and might never end.
                           .response_handler = [](const httplib::Response&) { return false; },
                           .start_time_ = start};
  client->send(request, outcome.response, outcome.error);
  return outcome;
}

}  // namespace

absl::Status Post(const PostRequest& request, absl::Duration* retry_after) try {
  // A name's look-up cannot be interrupted, so it needs a thread that can be left behind.
  const Outcome outcome = CallWithTimeout(std::bind_front(Send, request), request.timeout)
                              .value_or(Outcome{.error = httplib::Error::Timeout});
  const std::string host = request.url.address.text();
  const std::string proxy = request.proxy ? "the proxy " + request.proxy->address.text() : "";
  const int status = outcome.response.status;
  if (!outcome.certificate_error.empty()) {
    return absl::FailedPreconditionError(
        absl::StrCat("the certificate of ", host, " is not trusted (", outcome.certificate_error,
                     "); set SSL_CERT_FILE to the certificate of its authority"));
  }
  if (status < 200) {
    return absl::UnavailableError(absl::StrCat("no answer from ", host,
                                               proxy.empty() ? "" : " through ", proxy, ": ",
                                               httplib::to_string(outcome.error)));
  }
  if (status < 300 && !outcome.from_proxy) return absl::OkStatus();
  if (status == 407 && request.proxy) {
    return absl::FailedPreconditionError(
        proxy + " wants a user and a password; name it as http://USER:PASSWORD@HOST:PORT");
  }
  if (retry_after != nullptr) *retry_after = RetryAfter(outcome.response);
  const bool is_transient = status == 408 || status == 429 || status >= 500;
  return {is_transient ? absl::StatusCode::kUnavailable : absl::StatusCode::kFailedPrecondition,
          absl::StrCat(outcome.from_proxy ? proxy : host, " answered with status ", status)};
} catch (const std::exception& error) {
  return absl::UnavailableError(error.what());
}

}  // namespace hangdog::http
