// A client's connection, for one request. The library's own streams limit only the time of each
// read, so a client that trickles could hold one for good, and they cannot mix TLS and plain HTTP.
#ifndef HANGDOG_SERVER_HTTP_CONNECTION_H_
#define HANGDOG_SERVER_HTTP_CONNECTION_H_

#include <atomic>
#include <chrono>
#include <string>

#include "server/http/httplib.h"

namespace hangdog::http {

// For one thread, except for Drop.
class Connection final : public httplib::Stream {
 public:
  // It owns `socket`.
  explicit Connection(socket_t socket);
  ~Connection() override { httplib::detail::close_socket(socket_); }

  // Waits for the first byte, and goes on with TLS if that is of TLS. Returns whether it is.
  bool DetectTls(SSL_CTX* context);
  // The header has been read, so the limit of the body applies.
  void BeginBody() { may_read_ = kMaxBodyBytes; }
  // Answers in the library's place, after which it can write nothing.
  void Reject(int status, const std::string& text);
  // Reads until the peer closes. To close with bytes unread would reset the connection, and the
  // peer could lose the answer.
  void Finish();
  // Makes every wait fail.
  void Drop();

  ssize_t read(char* bytes, size_t size) override;
  ssize_t write(const char* bytes, size_t size) override;
  bool is_readable() const override { return false; }
  bool wait_readable() const override { return Wait(httplib::detail::select_read); }
  bool wait_writable() const override { return Wait(httplib::detail::select_write); }
  void get_remote_ip_and_port(std::string& ip, int& port) const override {
    httplib::detail::get_remote_ip_and_port(socket_, ip, port);
  }
  void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  socket_t socket() const override { return socket_; }
  time_t duration() const override { return 0; }

 private:
  using Clock = std::chrono::steady_clock;

  static constexpr size_t kMaxHeaderBytes = 32 << 10;
  static constexpr size_t kMaxBodyBytes = 16 << 10;
  static constexpr std::chrono::seconds kRequestTimeout{15};
  static constexpr std::chrono::seconds kResponseTimeout{120};

  bool Wait(ssize_t (*select)(socket_t, time_t, time_t)) const;
  // After a read or a write that has failed: waits until another try may work.
  bool WaitToRetry() const;

  const socket_t socket_;
  std::unique_ptr<BIO, decltype(&BIO_free_all)> bio_;
  Clock::time_point deadline_ = Clock::now() + kRequestTimeout;
  size_t may_read_ = kMaxHeaderBytes;
  bool responding_ = false;
  bool rejected_ = false;
  std::atomic<bool> dropped_ = false;
};

}  // namespace hangdog::http

#endif  // HANGDOG_SERVER_HTTP_CONNECTION_H_
