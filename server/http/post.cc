#include "server/http/post.h"

#include "server/http/os.h"
#include "server/http/stream.h"
#include "server/http/url.h"

// After stream.h, which mends Boost's includes.
#include <algorithm>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <chrono>
#include <future>
#include <limits>
#include <thread>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "common/base/clocks.h"

namespace hangdog::http {
namespace {

using Clock = std::chrono::steady_clock;
using Endpoints = std::vector<Tcp::endpoint>;

// How soon the deadline is noticed.
constexpr std::chrono::milliseconds kGlance(50);

struct Answer {
  int status = 0;
  std::optional<absl::Duration> retry_after;
  // The proxy has refused to pass the request on.
  bool from_proxy = false;
};

// It is seconds or a date.
std::optional<absl::Duration> ParseRetryAfter(const std::string& text, const std::string& date) {
  constexpr char kDate[] = "%a, %d %b %Y %H:%M:%S GMT";
  if (double seconds = 0; absl::SimpleAtod(text, &seconds) && seconds >= 0) {
    return absl::Seconds(seconds);
  }
  absl::Time then;
  if (!absl::ParseTime(kDate, text, &then, nullptr)) return std::nullopt;
  // The server's clock need not agree with ours.
  absl::Time now;
  if (!absl::ParseTime(kDate, date, &now, nullptr)) now = WallNow();
  return std::max(then - now, absl::ZeroDuration());
}

std::string CredentialsLine(const char* header, const Url& url) {
  if (url.credentials.empty()) return "";
  return absl::StrCat(header, ": Basic ", absl::Base64Escape(url.credentials), "\r\n");
}

std::string PostBytes(const PostRequest& request, const Url& url) {
  const bool to_proxy = request.proxy && !url.tls;
  return absl::StrCat(
      "POST ", to_proxy ? "http://" + url.address.text() : "", url.target,
      " HTTP/1.1\r\nHost: ", url.address.text(),
      "\r\nUser-Agent: hangdog\r\nConnection: close\r\nContent-Type: ", request.content_type,
      "\r\nContent-Length: ", request.body.size(), "\r\n", CredentialsLine("Authorization", url),
      to_proxy ? CredentialsLine("Proxy-Authorization", *request.proxy) : "", "\r\n", request.body);
}

std::string ConnectBytes(const Url& proxy, const Url& url) {
  const std::string address = HostPort{url.address.host, url.port()}.text();
  return absl::StrCat("CONNECT ", address, " HTTP/1.1\r\nHost: ", address,
                      "\r\nUser-Agent: hangdog\r\n", CredentialsLine("Proxy-Authorization", proxy),
                      "\r\n");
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
    TrustSystemRoots(tls_->native_handle(), url.address.host.c_str());
    tls_->set_verify_mode(asio::ssl::verify_peer);
  }

  Answer Send() {
    Connect(Resolve(request_.proxy.value_or(url_)));
    if (tls_ && request_.proxy) {
      Answer answer = Exchange(ConnectBytes(*request_.proxy, url_));
      answer.from_proxy = true;
      if (answer.status / 100 != 2) return answer;
    }
    if (tls_) BeginTls();
    return Exchange(PostBytes(request_, url_));
  }

  // Why the server's certificate was refused, or empty.
  std::string Distrust() {
    if (!has_begun_tls_) return "";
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

  Answer Exchange(const std::string& bytes) {
    Check(Await([&](const auto& done) { stream_->Write(bytes, done); }));
    boost::beast::http::response_parser<boost::beast::http::string_body> parser;
    parser.header_limit(64 << 10);
    parser.body_limit(std::numeric_limits<uint64_t>::max());
    parser.skip(true);
    Check(Await([&](const auto& done) { stream_->Parse(parser, false, done); }));
    const auto& head = parser.get();
    return {.status = static_cast<int>(head.result_int()),
            .retry_after =
                ParseRetryAfter(std::string(head["Retry-After"]), std::string(head["Date"]))};
  }

  // A look-up cannot be interrupted, so it gets a thread that can be left behind.
  Endpoints Resolve(const Url& url) const {
    std::packaged_task<Endpoints()> look_up([host = url.address.host, port = url.port()] {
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
      stream_.emplace(Tcp::socket(context_), nullptr);
      Tcp::socket& socket = stream_->socket();
      socket.open(endpoint.protocol(), error);  // NOLINT(bugprone-unused-return-value)
      if (error) continue;
      KeepFromChildren(socket.native_handle());
      error = Await([&](const auto& done) { socket.async_connect(endpoint, done); });
      if (!error) return;
    }
    Check(error);
  }

  void BeginTls() {
    Tcp::socket socket = std::move(stream_->socket());
    stream_.emplace(std::move(socket), &*tls_);
    has_begun_tls_ = true;
    const char* host = url_.address.host.c_str();
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(stream_->tls()), host) != 1) {
      if (SSL_set1_host(stream_->tls(), host) != 1) Check(asio::error::no_memory);
      SSL_set_tlsext_host_name(stream_->tls(), host);
    }
    Check(
        Await([&](const auto& done) { stream_->Handshake(asio::ssl::stream_base::client, done); }));
  }

  const PostRequest& request_;
  const Url& url_;
  const Clock::time_point deadline_;
  asio::io_context context_;
  std::optional<asio::ssl::context> tls_;
  std::optional<Stream> stream_;
  bool has_begun_tls_ = false;
};

}  // namespace

absl::Status CheckUrl(std::string_view url) {
  if (ParseUrl(url)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "it is not a URL such as https://HOST/PATH, in ASCII and without spaces");
}

absl::Status Post(const PostRequest& request, absl::Duration* retry_after) {
  const std::optional<Url> url = ParseUrl(request.url);
  if (!url) return CheckUrl(request.url);
  const std::string host = url->address.text();
  const std::string proxy = request.proxy ? "the proxy " + request.proxy->address.text() : "";
  std::optional<Delivery> delivery;
  try {
    const Answer answer = delivery.emplace(request, *url).Send();
    const int status = answer.status;
    if (status / 100 == 2) return absl::OkStatus();
    if (status == 407 && request.proxy) {
      return absl::FailedPreconditionError(
          proxy + " wants a user and a password; name it as http://USER:PASSWORD@HOST:PORT");
    }
    if (answer.retry_after && retry_after != nullptr) *retry_after = *answer.retry_after;
    const bool passing = status == 408 || status == 429 || status >= 500;
    return {passing ? absl::StatusCode::kUnavailable : absl::StatusCode::kFailedPrecondition,
            absl::StrCat(answer.from_proxy ? proxy : host, " answered with status ", status)};
  } catch (const boost::system::system_error& error) {
    if (const std::string why = delivery ? delivery->Distrust() : ""; !why.empty()) {
      return absl::FailedPreconditionError(
          absl::StrCat("the certificate of ", host, " is not trusted (", why,
                       "); set SSL_CERT_FILE to the certificate of its authority"));
    }
    return absl::UnavailableError(absl::StrCat("no answer from ", host,
                                               proxy.empty() ? "" : " through ", proxy, ": ",
                                               error.code().message()));
  } catch (const std::exception& error) {
    return absl::UnavailableError(error.what());
  }
}

}  // namespace hangdog::http
