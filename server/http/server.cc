#include "server/http/server.h"

#include "server/http/os.h"
#include "server/http/stream.h"

// After stream.h, which mends Boost's includes.
#include <algorithm>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/status.hpp>
#include <boost/beast/http/string_body.hpp>
#include <chrono>
#include <list>
#include <thread>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace hangdog::http {
namespace {

namespace beast = boost::beast::http;

constexpr size_t kMostConnections = 128;
constexpr int kHandlerThreads = 4;
constexpr uint32_t kLargestHeader = 32 << 10;
constexpr uint64_t kLargestBody = 16 << 10;
constexpr std::chrono::seconds kTimeToAsk(15);
constexpr std::chrono::seconds kTimeToAnswer(120);

void Post(asio::io_context& context, std::function<void()> task) {
  asio::post(context, std::move(task));
}

Request ToRequest(const beast::request<beast::string_body>& message) {
  const std::string target(message.target());
  const size_t mark = std::min(target.find('?'), target.size());
  const bool head = message.method() == beast::verb::head;
  Request request = {.method = head ? "GET" : std::string(message.method_string()),
                     .path = target.substr(0, mark),
                     .query = target.substr(std::min(mark + 1, target.size())),
                     .body = message.body()};
  for (const auto& field : message) {
    const auto [entry, is_new] =
        request.headers.try_emplace(absl::AsciiStrToLower(std::string(field.name_string())));
    absl::StrAppend(&entry->second, is_new ? "" : ", ", std::string(field.value()));
  }
  return request;
}

std::string ToBytes(const Response& response, bool with_body) {
  const std::string reason(beast::obsolete_reason(beast::int_to_status(response.status)));
  std::string bytes = absl::StrCat("HTTP/1.1 ", response.status, " ", reason,
                                   "\r\nConnection: close\r\nContent-Type: ", response.content_type,
                                   "\r\nContent-Length: ", response.body.size(), "\r\n");
  for (const auto& [name, value] : response.headers) {
    absl::StrAppend(&bytes, name, ": ", value, "\r\n");
  }
  return absl::StrCat(bytes, "\r\n", with_body ? response.body : "");
}

bool ComesFromLoopback(const Tcp::socket& socket) {
  Error error;
  const asio::ip::address peer = socket.remote_endpoint(error).address();
  // That is how a listener on [::] sees IPv4.
  if (peer.is_v6() && peer.to_v6().is_v4_mapped()) {
    return asio::ip::make_address_v4(asio::ip::v4_mapped, peer.to_v6()).is_loopback();
  }
  return peer.is_loopback();
}

// One request and its answer. Only the handler runs outside the network's thread.
class Exchange : public std::enable_shared_from_this<Exchange> {
 public:
  struct Context {
    asio::io_context& network;
    asio::io_context& workers;
    const Server::Handler& handler;
  };

  Exchange(Tcp::socket socket, asio::ssl::context* tls, bool needs_tls, Context context)
      : context_(context),
        needs_tls_(needs_tls),
        stream_(std::move(socket), tls),
        deadline_(context.network) {
    parser_.header_limit(kLargestHeader);
    parser_.body_limit(kLargestBody);
  }

  void Start() {
    Allow(kTimeToAsk);
    stream_.FollowClient([self = shared_from_this()](Error error) {
      if (!error) self->Read();
    });
  }

  void Drop() { stream_.Close(); }

 private:
  void Allow(std::chrono::seconds time) {
    deadline_.expires_after(time);
    deadline_.async_wait(Stream::Done([weak = weak_from_this()](Error error) {
      if (const auto self = weak.lock(); self && !error) self->Drop();
    }));
  }

  void Read() {
    stream_.Handshake(asio::ssl::stream_base::server, [self = shared_from_this()](Error error) {
      if (error) return;
      self->stream_.Parse(self->parser_, true, [self](Error error) { self->Asked(error); });
    });
  }

  void Asked(const Error& error) {
    if (error == beast::error::body_limit || error == beast::error::header_limit) {
      Answer({.status = 413, .body = "The request is too large.\n"});
    } else if (error.category() == make_error_code(beast::error::bad_method).category()) {
      Answer({.status = 400, .body = "The request is not valid HTTP.\n"});
    } else if (needs_tls_ && !stream_.has_tls()) {
      Answer({.status = 400, .body = "This port needs TLS; write https:// in place of http://.\n"});
    } else if (!error) {
      Allow(kTimeToAnswer);
      Post(context_.workers, [self = shared_from_this()]() mutable {
        auto response = std::make_shared<Response>(self->Handle());
        asio::io_context& network = self->context_.network;
        Post(network, [self = std::move(self), response] { self->Answer(*response); });
      });
    }
  }

  Response Handle() const {
    try {
      return context_.handler(ToRequest(parser_.get()));
    } catch (const std::exception&) {
      return {.status = 500, .body = "hangdog could not answer this request.\n"};
    }
  }

  void Answer(const Response& response) {
    answer_ = ToBytes(response, parser_.get().method() != beast::verb::head);
    stream_.Write(answer_, [self = shared_from_this()](Error error) {
      self->answer_ = std::string();
      // NOLINTNEXTLINE(bugprone-unused-return-value): the next read fails too.
      self->stream_.socket().shutdown(Tcp::socket::shutdown_send, error);
      self->Allow(kTimeToAsk);
      self->stream_.Drain([self](Error /*error*/) {});
    });
  }

  Context context_;
  const bool needs_tls_;
  Stream stream_;
  asio::steady_timer deadline_;
  beast::request_parser<beast::string_body> parser_;
  std::string answer_;
};

class AsioServer final : public Server {
 public:
  explicit AsioServer(Handler handler) : handler_(std::move(handler)) {}

  ~AsioServer() override {
    network_.stop();
    workers_.stop();
    for (std::thread& thread : threads_) thread.join();
  }

  int port() const override { return port_; }

  absl::Status UseTls(const ServerOptions& options) try {
    plain_on_loopback_ = options.plain_on_loopback;
    tls_.emplace(asio::ssl::context::tls_server);
    SSL_CTX_set_min_proto_version(tls_->native_handle(), TLS1_2_VERSION);
    // Else OpenSSL would ask for an encrypted key's password on the terminal.
    tls_->set_password_callback([](size_t, auto) { return std::string(); });
    tls_->use_certificate_chain(asio::buffer(options.certificate));
    tls_->use_private_key(asio::buffer(options.key), asio::ssl::context::pem);
    if (options.client_ca.empty()) return absl::OkStatus();
    tls_->add_certificate_authority(asio::buffer(options.client_ca));
    tls_->set_verify_mode(asio::ssl::verify_peer | asio::ssl::verify_fail_if_no_peer_cert);
    // Without one, OpenSSL refuses a client that resumes a session.
    constexpr unsigned char kSessionContext[] = "hangdog";
    SSL_CTX_set_session_id_context(tls_->native_handle(), kSessionContext, sizeof kSessionContext);
    return absl::OkStatus();
  } catch (const boost::system::system_error& error) {
    return absl::InvalidArgumentError("the certificate or its key cannot be used: " +
                                      error.code().message());
  }

  absl::Status Listen(const ServerOptions& options) try {
    const auto found = Tcp::resolver(network_).resolve(
        options.listen.host, absl::StrCat(options.listen.port.value_or(0)),
        Tcp::resolver::numeric_service);
    std::vector<Tcp::endpoint> endpoints(found.begin(), found.end());
    // Where a name has both kinds of address, IPv6 is the one that may be switched off.
    const Tcp::endpoint endpoint = *std::ranges::min_element(
        endpoints, {}, [](const Tcp::endpoint& each) { return each.address().is_v6(); });
    if (options.loopback_only && !endpoint.address().is_loopback()) {
      return absl::PermissionDeniedError("other machines could reach it");
    }
    acceptor_.open(endpoint.protocol());
    KeepFromChildren(acceptor_.native_handle());
    PrepareListener(acceptor_.native_handle());
    acceptor_.bind(endpoint);
    acceptor_.listen();
    port_ = acceptor_.local_endpoint().port();
    return absl::OkStatus();
  } catch (const boost::system::system_error& error) {
    return absl::UnavailableError(error.code().message());
  }

  void Run() {
    Accept();
    threads_.emplace_back([this] { Work(network_); });
    for (int i = 0; i < kHandlerThreads; ++i) threads_.emplace_back([this] { Work(workers_); });
  }

 private:
  // An exception costs its connection, and must not end the process.
  static void Work(asio::io_context& context) {
    const auto keep_running = asio::make_work_guard(context);
    while (!context.stopped()) {
      try {
        context.run();
      } catch (const std::exception&) {
        continue;
      }
    }
  }

  void Accept() {
    acceptor_.async_accept([this](const Error& error, Tcp::socket socket) {
      if (error) {
        // Probably out of file descriptors, which trying again at once would not mend.
        pause_.expires_after(std::chrono::milliseconds(100));
        pause_.async_wait(Stream::Done([this](Error /*error*/) { Accept(); }));
        return;
      }
      Accept();
      Admit(std::move(socket));
    });
  }

  // The oldest connection makes way, so that idle ones cannot lock everybody out.
  void Admit(Tcp::socket socket) {
    KeepFromChildren(socket.native_handle());
    open_.remove_if([](const std::weak_ptr<Exchange>& each) { return each.expired(); });
    if (open_.size() >= kMostConnections) {
      if (const auto oldest = open_.front().lock()) oldest->Drop();
      open_.pop_front();
    }
    const bool needs_tls = tls_ && !(plain_on_loopback_ && ComesFromLoopback(socket));
    const auto exchange =
        std::make_shared<Exchange>(std::move(socket), tls_ ? &*tls_ : nullptr, needs_tls,
                                   Exchange::Context{network_, workers_, handler_});
    open_.push_back(exchange);
    exchange->Start();
  }

  const Handler handler_;
  std::optional<asio::ssl::context> tls_;
  bool plain_on_loopback_ = false;
  // The workers' tasks hold sockets, so they must go before the network does.
  asio::io_context network_;
  asio::io_context workers_;
  Tcp::acceptor acceptor_{network_};
  asio::steady_timer pause_{network_};
  int port_ = 0;
  std::list<std::weak_ptr<Exchange>> open_;
  std::vector<std::thread> threads_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const ServerOptions& options,
                                                      Handler handler) try {
  auto server = std::make_unique<AsioServer>(std::move(handler));
  absl::Status status = options.certificate.empty() ? absl::OkStatus() : server->UseTls(options);
  if (status.ok()) status = server->Listen(options);
  if (!status.ok()) return status;
  server->Run();
  return server;
} catch (const std::exception& error) {
  return absl::UnavailableError(error.what());
}

}  // namespace hangdog::http
