#include "server/http/post.h"

#include "server/http/os.h"
#include "server/http/stream.h"
#include "server/http/url.h"

// After stream.h, which mends Boost's includes.
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <chrono>
#include <future>
#include <limits>
#include <thread>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace hangdog::http {
namespace {

using Clock = std::chrono::steady_clock;
using Endpoints = std::vector<Tcp::endpoint>;

// How soon the deadline is noticed.
constexpr std::chrono::milliseconds kGlance(50);

std::string ToBytes(const PostRequest& request, const Url& url) {
  std::string head = absl::StrCat(
      "POST ", url.target, " HTTP/1.1\r\nHost: ", url.address.text(),
      "\r\nUser-Agent: hangdog\r\nConnection: close\r\nContent-Type: ", request.content_type,
      "\r\nContent-Length: ", request.body.size(), "\r\n");
  if (!url.credentials.empty()) {
    absl::StrAppend(&head, "Authorization: Basic ", absl::Base64Escape(url.credentials), "\r\n");
  }
  return absl::StrCat(head, "\r\n", request.body);
}

// Each step throws a boost::system::system_error if it fails.
class Delivery {
 public:
  Delivery(const PostRequest& request, const Url& url)
      : request_(request),
        url_(url),
        deadline_(Clock::now() +
                  absl::ToChronoMilliseconds(std::min(request.timeout, absl::Hours(24)))) {
    if (!url.tls) return;
    tls_.emplace(asio::ssl::context::tls_client);
    SSL_CTX_set_min_proto_version(tls_->native_handle(), TLS1_2_VERSION);
    tls_->set_default_verify_paths();
    TrustSystemRoots(tls_->native_handle());
    tls_->set_verify_mode(asio::ssl::verify_peer);
  }

  // Returns the answer's status.
  int Send() {
    Connect(Resolve());
    if (tls_) ExpectHost();
    Check(
        Await([&](const auto& done) { stream_->Handshake(asio::ssl::stream_base::client, done); }));
    const std::string bytes = ToBytes(request_, url_);
    Check(Await([&](const auto& done) { stream_->Write(bytes, done); }));
    boost::beast::http::response_parser<boost::beast::http::string_body> parser;
    parser.header_limit(64 << 10);
    parser.body_limit(std::numeric_limits<uint64_t>::max());
    parser.skip(true);
    Check(Await([&](const auto& done) { stream_->Parse(parser, false, done); }));
    return static_cast<int>(parser.get().result_int());
  }

  // Why the server's certificate was refused, or empty.
  std::string Distrust() {
    if (!tls_ || !stream_) return "";
    const auto result = SSL_get_verify_result(stream_->tls());
    return result == X509_V_OK ? "" : X509_verify_cert_error_string(result);
  }

 private:
  static void Check(const Error& error) {
    if (error) throw boost::system::system_error(error);
  }

  void CheckTime() const {
    if (Clock::now() > deadline_) Check(asio::error::timed_out);
  }

  // If this throws, the operation is never resumed, so it may point at the caller's variables.
  Error Await(const std::function<void(const Stream::Done&)>& start) {
    std::optional<Error> result;
    start([&](const Error& error) { result = error; });
    while (!result) {
      CheckTime();
      context_.restart();
      context_.run_one_for(kGlance);
    }
    return *result;
  }

  // A look-up cannot be interrupted, so it gets a thread that can be left behind.
  Endpoints Resolve() const {
    const int port = url_.address.port.value_or(url_.tls ? 443 : 80);
    std::packaged_task<Endpoints()> look_up([host = url_.address.host, port] {
      asio::io_context context;
      const auto found =
          Tcp::resolver(context).resolve(host, absl::StrCat(port), Tcp::resolver::numeric_service);
      return Endpoints(found.begin(), found.end());
    });
    std::future<Endpoints> endpoints = look_up.get_future();
    std::thread thread(std::move(look_up));
    try {
      while (endpoints.wait_for(kGlance) != std::future_status::ready) CheckTime();
    } catch (...) {
      // Only then: under MinGW it is not safe to detach a thread that is ending.
      thread.detach();
      throw;
    }
    thread.join();
    return endpoints.get();
  }

  void Connect(const Endpoints& endpoints) {
    Error error = asio::error::host_not_found;
    for (const Tcp::endpoint& endpoint : endpoints) {
      stream_.emplace(Tcp::socket(context_), tls_ ? &*tls_ : nullptr);
      Tcp::socket& socket = stream_->socket();
      socket.open(endpoint.protocol(), error);  // NOLINT(bugprone-unused-return-value)
      if (error) continue;
      KeepFromChildren(socket.native_handle());
      error = Await([&](const auto& done) { socket.async_connect(endpoint, done); });
      if (!error) return;
    }
    Check(error);
  }

  void ExpectHost() {
    const char* host = url_.address.host.c_str();
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(stream_->tls()), host) == 1) return;
    if (SSL_set1_host(stream_->tls(), host) != 1) Check(asio::error::no_memory);
    SSL_set_tlsext_host_name(stream_->tls(), host);
  }

  const PostRequest& request_;
  const Url& url_;
  const Clock::time_point deadline_;
  asio::io_context context_;
  std::optional<asio::ssl::context> tls_;
  std::optional<Stream> stream_;
};

}  // namespace

absl::Status CheckUrl(std::string_view url) {
  if (ParseUrl(url)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "it is not a URL such as https://HOST/PATH, in ASCII and without spaces");
}

absl::Status Post(const PostRequest& request) {
  const std::optional<Url> url = ParseUrl(request.url);
  if (!url) return CheckUrl(request.url);
  const std::string host = url->address.text();
  std::optional<Delivery> delivery;
  try {
    const int status = delivery.emplace(request, *url).Send();
    if (status / 100 == 2) return absl::OkStatus();
    const bool passing = status == 408 || status == 429 || status >= 500;
    return {passing ? absl::StatusCode::kUnavailable : absl::StatusCode::kFailedPrecondition,
            absl::StrCat(host, " answered with status ", status)};
  } catch (const boost::system::system_error& error) {
    if (const std::string why = delivery ? delivery->Distrust() : ""; !why.empty()) {
      return absl::FailedPreconditionError(
          absl::StrCat("the certificate of ", host, " is not trusted (", why,
                       "); set SSL_CERT_FILE to the certificate of its authority"));
    }
    return absl::UnavailableError(
        absl::StrCat("no answer from ", host, ": ", error.code().message()));
  } catch (const std::exception& error) {
    return absl::UnavailableError(error.what());
  }
}

}  // namespace hangdog::http
