#include "server/http/connection.h"

#include <array>

#include "absl/strings/str_cat.h"
#include "server/http/os.h"

namespace hangdog::http {

Connection::Connection(socket_t socket)
    : socket_(socket), bio_(BIO_new_socket(static_cast<int>(socket), BIO_NOCLOSE), BIO_free_all) {
  KeepFromChildren(socket);
  httplib::detail::set_nonblocking(socket, true);
}

bool Connection::DetectTls(SSL_CTX* context) {
  constexpr char kHandshakeRecord = 22;
  char first = 0;
  if (wait_readable()) httplib::detail::read_socket(socket_, &first, 1, MSG_PEEK);
  if (first != kHandshakeRecord) return false;
  BIO* const tls = BIO_new_ssl(context, /*client=*/0);
  if (tls != nullptr) bio_.reset(BIO_push(tls, bio_.release()));
  return tls != nullptr;
}

void Connection::Reject(int status, const std::string& text) {
  const std::string bytes = absl::StrCat(
      "HTTP/1.1 ", status, " ", httplib::status_message(status),
      "\r\nConnection: close\r\nContent-Type: text/plain\r\nContent-Length: ", text.size(),
      "\r\n\r\n", text);
  if (!responding_) httplib::detail::write_data(*this, bytes.data(), bytes.size());
  rejected_ = true;
}

void Connection::Finish() {
  constexpr int kStopSending = 1;  // SHUT_WR, and SD_SEND on Windows.
  bio_.reset();
  shutdown(socket_, kStopSending);
  deadline_ = Clock::now() + kRequestTimeout;
  std::array<char, 4096> unread;
  while (wait_readable() && recv(socket_, unread.data(), unread.size(), 0) > 0) {
  }
}

void Connection::Drop() {
  dropped_ = true;
  httplib::detail::shutdown_socket(socket_);
}

ssize_t Connection::read(char* bytes, size_t size) {
  if (may_read_ == 0) Reject(413, "The request is too large.\n");
  while (!rejected_) {
    const int count = BIO_read(bio_.get(), bytes, static_cast<int>(std::min(size, may_read_)));
    if (count > 0) may_read_ -= count;
    if (count > 0 || !WaitToRetry()) return count > 0 ? count : -1;
  }
  return -1;
}

ssize_t Connection::write(const char* bytes, size_t size) {
  if (!std::exchange(responding_, true)) deadline_ = Clock::now() + kResponseTimeout;
  while (!rejected_) {
    const int count =
        BIO_write(bio_.get(), bytes, static_cast<int>(std::min<size_t>(size, INT_MAX)));
    if (count > 0 || !WaitToRetry()) return count > 0 ? count : -1;
  }
  return -1;
}

bool Connection::Wait(ssize_t (*select)(socket_t, time_t, time_t)) const {
  // In slices, since on Windows a shutdown need not end a wait.
  constexpr time_t kSliceMicroseconds = 100'000;
  while (!dropped_ && Clock::now() < deadline_) {
    if (const ssize_t ready = select(socket_, 0, kSliceMicroseconds); ready != 0) return ready > 0;
  }
  return false;
}

bool Connection::WaitToRetry() const {
  if (BIO_should_retry(bio_.get()) == 0) return false;
  return BIO_should_read(bio_.get()) != 0 ? wait_readable() : wait_writable();
}

}  // namespace hangdog::http
