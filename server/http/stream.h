// A connection with or without TLS. Only this folder's sources may include it: it is slow to
// compile.
#ifndef HANGDOG_SERVER_HTTP_STREAM_H_
#define HANGDOG_SERVER_HTTP_STREAM_H_

// Boost 1.74 forgets to include <utility>.
#include <utility>

// The rest.
#include <array>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ssl/context.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/beast/http/error.hpp>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace hangdog::http {

namespace asio = boost::asio;
using Error = boost::system::error_code;
using Tcp = asio::ip::tcp;

// Each callback must keep the stream, and what it was given, alive. They all have one type, so that
// Asio's templates are expanded once.
class Stream {
 public:
  using Done = std::function<void(const Error&)>;

  Stream(Tcp::socket socket, asio::ssl::context* tls) : socket_(std::move(socket)) {
    if (tls != nullptr) tls_.emplace(socket_, *tls);
  }

  Tcp::socket& socket() { return socket_; }
  bool has_tls() const { return tls_.has_value(); }
  SSL* tls() { return tls_->native_handle(); }

  // For a server, before the handshake: drops TLS if the client's first byte is not of TLS.
  void FollowClient(const Done& done) {
    constexpr char kHandshakeRecord = 22;
    const Moved peeked = [=, this](const Error& error, size_t /*size*/) {
      if (block_[0] != kHandshakeRecord) tls_.reset();
      done(error);
    };
    socket_.async_receive(asio::buffer(block_.data(), 1), Tcp::socket::message_peek, peeked);
  }

  void Handshake(asio::ssl::stream_base::handshake_type side, const Done& done) {
    if (!tls_) {
      done({});
      return;
    }
    tls_->async_handshake(side, done);
  }

  // Feeds one of Beast's parsers until it has the header, or with `whole` the body too.
  template <typename Parser>
  void Parse(Parser& parser, bool whole, const Done& done) {
    Read([=, this, &parser](Error error, size_t size) {
      unparsed_.append(block_.data(), size);
      const auto enough = [&] { return whole ? parser.is_done() : parser.is_header_done(); };
      while (!error && !unparsed_.empty() && !enough()) {
        unparsed_.erase(0, parser.put(asio::buffer(std::as_const(unparsed_)), error));
      }
      if (enough() || (error && error != boost::beast::http::error::need_more)) {
        done(error);
      } else {
        Parse(parser, whole, done);
      }
    });
  }

  void Write(std::string_view bytes, const Done& done) {
    const Moved next = [=, this](const Error& error, size_t size) {
      if (error || size == bytes.size()) {
        done(error);
      } else {
        Write(bytes.substr(size), done);
      }
    };
    const asio::const_buffer buffer(bytes.data(), bytes.size());
    if (tls_) {
      tls_->async_write_some(buffer, next);
    } else {
      socket_.async_write_some(buffer, next);
    }
  }

  // Reads until the peer closes. To close with bytes unread would reset the connection, and the
  // peer could lose the answer.
  void Drain(const Done& done) {
    Read([=, this](const Error& error, size_t /*size*/) {
      if (error) {
        done(error);
      } else {
        Drain(done);
      }
    });
  }

  void Close() {
    Error error;
    socket_.close(error);  // NOLINT(bugprone-unused-return-value): it is closed either way.
  }

 private:
  using Moved = std::function<void(const Error&, size_t)>;

  void Read(const Moved& done) {
    const asio::mutable_buffer buffer(block_.data(), block_.size());
    if (tls_) {
      tls_->async_read_some(buffer, done);
    } else {
      socket_.async_read_some(buffer, done);
    }
  }

  Tcp::socket socket_;
  std::optional<asio::ssl::stream<Tcp::socket&>> tls_;
  std::array<char, 4096> block_{};
  std::string unparsed_;
};

}  // namespace hangdog::http

#endif  // HANGDOG_SERVER_HTTP_STREAM_H_
