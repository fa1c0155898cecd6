// What the users of Windows' sockets share. Nothing outside this folder includes it.
#ifndef HANGDOG_CLIENT_PLATFORM_WINDOWS_WINSOCK_H_
#define HANGDOG_CLIENT_PLATFORM_WINDOWS_WINSOCK_H_

#include <cstdint>

#include "client/platform/windows/win32.h"

namespace hangdog::platform {

inline void StartWinsock() {
  [[maybe_unused]] static const int kStarted = [] {
    WSADATA data{};
    return WSAStartup(MAKEWORD(2, 2), &data);
  }();
}

// Owns a new IPv4 TCP socket, which no child inherits.
class Socket {
 public:
  Socket() {
    StartWinsock();
    socket_ = WSASocketW(AF_INET, SOCK_STREAM, 0, nullptr, 0,
                         WSA_FLAG_OVERLAPPED | WSA_FLAG_NO_HANDLE_INHERIT);
  }
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;
  ~Socket() { closesocket(socket_); }

  SOCKET get() const { return socket_; }

  // These two are for 127.0.0.1, and return 0 or the error.
  int Bind(int port) const { return OnLoopback(bind, port); }
  int Connect(int port) const { return OnLoopback(connect, port); }

 private:
  int OnLoopback(int (*call)(SOCKET, const sockaddr*, int), int port) const {
    sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(static_cast<uint16_t>(port))};
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    const bool done = call(socket_, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0;
    return done ? 0 : WSAGetLastError();
  }

  SOCKET socket_;
};

}  // namespace hangdog::platform

#endif  // HANGDOG_CLIENT_PLATFORM_WINDOWS_WINSOCK_H_
