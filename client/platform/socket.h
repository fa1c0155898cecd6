// The little in which the two systems' sockets differ. Only this folder and tests include it.
#ifndef HANGDOG_CLIENT_PLATFORM_SOCKET_H_
#define HANGDOG_CLIENT_PLATFORM_SOCKET_H_

#ifdef _WIN32
#include <ws2tcpip.h>
#else
#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <cerrno>
#endif

#include <string>

#include "absl/time/time.h"

namespace hangdog::platform {

// Owns a new IPv4 TCP socket, which no child inherits.
class Socket {
 public:
#ifdef _WIN32
  using Raw = SOCKET;
  static constexpr int kConnecting = WSAEWOULDBLOCK;
  static constexpr int kRefused = WSAECONNREFUSED;
  static constexpr int kNoSignal = 0;
  static int LastError() { return WSAGetLastError(); }
  static bool ShouldRetry() { return LastError() == WSAEWOULDBLOCK; }
#else
  using Raw = int;
  static constexpr int kConnecting = EINPROGRESS;
  static constexpr int kRefused = ECONNREFUSED;
  static constexpr int kNoSignal = MSG_NOSIGNAL;
  static int LastError() { return errno; }
  static bool ShouldRetry() { return errno == EINTR || errno == EAGAIN; }
#endif

  Socket();
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;
  ~Socket();

  Raw get() const { return raw_; }
  void SetNonBlocking() const;
  // Whether it has become ready, or has failed. May return early.
  bool Await(bool writing, absl::Duration timeout) const;

  // These two are for 127.0.0.1, and return 0 or the error.
  int Bind(int port) const { return CallOnLoopback(bind, port); }
  int Connect(int port) const { return CallOnLoopback(connect, port); }

 private:
  int CallOnLoopback(int (*call)(Raw, const sockaddr*, socklen_t), int port) const;

  Raw raw_;
  // Why it could not be created, or 0.
  int error_ = 0;
};

// In numbers. Empty for what is not an IP address.
std::string AddressText(const sockaddr* address);

}  // namespace hangdog::platform

#endif  // HANGDOG_CLIENT_PLATFORM_SOCKET_H_
