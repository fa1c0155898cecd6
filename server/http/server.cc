#include "server/http/server.h"

#include <future>
#include <list>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "server/http/connection.h"
#include "server/http/os.h"

namespace hangdog::http {
namespace {

constexpr size_t kMaxConnections = 128;
constexpr int kMaxHandlers = 4;

using TlsContext = std::shared_ptr<SSL_CTX>;

// The library takes only the first certificate, without the authorities that follow it.
void AddCertificateChain(SSL_CTX* context, const std::string& pem) {
  const std::shared_ptr<BIO> text(BIO_new_mem_buf(pem.c_str(), -1), BIO_free);
  const auto next = [&] {
    return std::shared_ptr<X509>(PEM_read_bio_X509(text.get(), nullptr, nullptr, nullptr),
                                 X509_free);
  };
  next();
  while (const auto authority = next()) SSL_CTX_add1_chain_cert(context, authority.get());
  ERR_clear_error();
}

absl::StatusOr<TlsContext> NewTlsContext(const ServerOptions& options) {
  namespace tls = httplib::tls;
  if (options.certificate.empty()) return nullptr;
  TlsContext owner(static_cast<SSL_CTX*>(tls::create_server_context()), SSL_CTX_free);
  SSL_CTX* const context = owner.get();
  const std::string& ca = options.client_ca;
  // With no password at all, OpenSSL would ask for an encrypted key's on the terminal.
  if (!tls::set_server_cert_pem(context, options.certificate.c_str(), options.key.c_str(), "") ||
      (!ca.empty() && !tls::load_ca_pem(context, ca.data(), ca.size()))) {
    const char* reason = ERR_reason_error_string(ERR_get_error());
    return absl::InvalidArgumentError(
        absl::StrCat("the certificate or its key cannot be used: ", reason ? reason : "not PEM"));
  }
  AddCertificateChain(context, options.certificate);
  tls::set_verify_client(context, !ca.empty());
  // Without one, OpenSSL refuses a client with a certificate that resumes a session.
  constexpr unsigned char kSessionContext[] = "hangdog";
  SSL_CTX_set_session_id_context(context, kSessionContext, sizeof kSessionContext);
  return owner;
}

Request ToRequest(const httplib::Request& message) {
  Request request{.method = message.method == "HEAD" ? "GET" : message.method,
                  .body = message.body};
  std::tie(request.path, request.query) =
      std::pair<std::string, std::string>(absl::StrSplit(message.target, absl::MaxSplits('?', 1)));
  for (const auto& [name, value] : message.headers) {
    const auto [entry, is_new] = request.headers.try_emplace(absl::AsciiStrToLower(name));
    absl::StrAppend(&entry->second, is_new ? "" : ", ", value);
  }
  return request;
}

// The library binds, parses and answers. Its loop of accepts is not used: that gives up for good
// after one error, and lets idle clients take all its threads.
class HttplibServer final : public Server, private httplib::Server {
 public:
  HttplibServer(http::Server::Handler handler, TlsContext tls, bool plain_on_loopback)
      : handler_(std::move(handler)), tls_(std::move(tls)), plain_on_loopback_(plain_on_loopback) {
    const httplib::Server::Handler handle = std::bind_front(&HttplibServer::Handle, this);
    Get("/", handle).Post("/", handle).Put("/", handle).Patch("/", handle).Delete("/", handle);
    Options("/", handle);
    set_error_handler([](const httplib::Request& /*request*/, httplib::Response& response) {
      if (!response.body.empty()) return;
      response.set_content(response.status == 500 ? "hangdog could not answer this request.\n"
                                                  : "The request is not valid HTTP.\n",
                           "text/plain");
    });
    // The library's own options would share the port with any other program.
    set_socket_options(PrepareListener);
  }

  ~HttplibServer() override {
    stopping_ = true;
    if (!acceptor_.joinable()) return;
    httplib::detail::shutdown_socket(svr_sock_);
    acceptor_.join();
    httplib::detail::close_socket(svr_sock_);
  }

  int port() const override { return port_; }

  absl::Status Listen(const std::string& address, int port) {
    errno = 0;
    port_ = port == 0 ? bind_to_any_port(address) : bind_to_port(address, port) ? port : -1;
    if (port_ < 0) {
      // Windows' sockets set no errno.
      return absl::UnavailableError(errno != 0 ? std::generic_category().message(errno)
                                               : "it is in use, or not this machine's");
    }
    httplib::detail::set_nonblocking(svr_sock_, true);
    acceptor_ = std::thread(&HttplibServer::Accept, this);
    return absl::OkStatus();
  }

 private:
  struct Client {
    Connection connection;
    // Its destructor waits for the thread.
    std::future<void> served;
  };

  void Accept() {
    std::list<std::unique_ptr<Client>> clients;
    while (!stopping_) {
      const bool is_ready = httplib::detail::select_read(svr_sock_, 0, 200'000) != 0;
      clients.remove_if([](const std::unique_ptr<Client>& client) {
        return !client->served.valid() ||
               client->served.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
      });
      if (!is_ready || stopping_) continue;
      // A connection that was dropped keeps its thread until its handler has returned.
      const socket_t socket = clients.size() < 2 * kMaxConnections
                                  ? accept(svr_sock_, nullptr, nullptr)
                                  : INVALID_SOCKET;
      if (socket == INVALID_SOCKET) {
        // Probably out of threads or file descriptors, which trying again at once would not fix.
        absl::SleepFor(absl::Milliseconds(100));
        continue;
      }
      // The oldest connection makes way, so that idle ones cannot lock everybody out.
      if (clients.size() >= kMaxConnections) {
        (*std::prev(clients.end(), kMaxConnections))->connection.Drop();
      }
      Client& client = *clients.emplace_back(new Client{Connection(socket)});
      try {
        client.served = std::async(std::launch::async, [&] { Serve(client.connection); });
      } catch (const std::system_error&) {
        client.connection.Drop();
      }
    }
    for (const std::unique_ptr<Client>& client : clients) client->connection.Drop();
  }

  void Serve(Connection& connection) {
    std::string peer;
    int peer_port = 0;
    connection.get_remote_ip_and_port(peer, peer_port);
    // That is how a listener on [::] sees IPv4.
    const bool is_local = IsLoopback(std::string(absl::StripPrefix(peer, "::ffff:")));
    if (tls_ && !connection.DetectTls(tls_.get()) && !(plain_on_loopback_ && is_local)) {
      connection.Reject(400, "This port needs TLS; write https:// in place of http://.\n");
    }
    const auto after_header = [&](httplib::Request& request) {
      connection.BeginBody();
      // The library would match a long path with std::regex, which can overflow the stack.
      request.path = "/";
      request.ranges.clear();
      request.headers.erase("Expect");
    };
    bool closed = false;
    process_request(connection, peer, peer_port, "", 0, /*close_connection=*/true, closed,
                    after_header);
    connection.Finish();
    // Linked statically on Windows, OpenSSL does not notice that a thread ends.
    OPENSSL_thread_stop();
  }

  void Handle(const httplib::Request& request, httplib::Response& out) {
    const auto has_room = [this] { return handlers_ < kMaxHandlers; };
    mutex_.LockWhen(absl::Condition(&has_room));
    ++handlers_;
    mutex_.Unlock();
    const absl::Cleanup leave = [this] {
      const absl::MutexLock lock(&mutex_);
      --handlers_;
    };
    Response response = stopping_ ? Response{.status = 503} : handler_(ToRequest(request));
    out.status = response.status;
    out.set_content(std::move(response.body), response.content_type);
    for (const auto& [name, value] : response.headers) out.set_header(name, value);
  }

  const http::Server::Handler handler_;
  const TlsContext tls_;
  const bool plain_on_loopback_;
  int port_ = 0;
  std::atomic<bool> stopping_ = false;
  absl::Mutex mutex_;
  int handlers_ ABSL_GUARDED_BY(mutex_) = 0;
  std::thread acceptor_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const ServerOptions& options,
                                                      Handler handler) try {
  const absl::StatusOr<TlsContext> tls = NewTlsContext(options);
  if (!tls.ok()) return tls.status();
  std::vector<std::string> addresses;
  httplib::hosted_at(options.listen.host, addresses);
  if (addresses.empty()) return absl::UnavailableError("its name is not known");
  // Where a name has both kinds of address, IPv6 is the one that may be switched off.
  const std::string address = *std::ranges::min_element(
      addresses, {}, [](const std::string& each) { return each.find(':') != std::string::npos; });
  if (options.loopback_only && !IsLoopback(address)) {
    return absl::PermissionDeniedError("other machines could reach it");
  }
  auto server =
      std::make_unique<HttplibServer>(std::move(handler), *tls, options.plain_on_loopback);
  absl::Status listening = server->Listen(address, options.listen.port.value_or(0));
  if (!listening.ok()) return listening;
  return server;
} catch (const std::exception& error) {
  return absl::UnavailableError(error.what());
}

}  // namespace hangdog::http
