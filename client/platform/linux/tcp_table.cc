#include "client/platform/linux/tcp_table.h"

#include <arpa/inet.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "client/platform/linux/posix.h"

namespace hangdog::platform {
namespace {

// Bits by TCP state. The header that names the states cannot be included beside <linux/tcp.h>.
constexpr uint32_t kListen = 1U << 10;
constexpr uint32_t kTimeWait = 1U << 6;
constexpr uint32_t kClosed = 1U << 7;
constexpr uint32_t kConnected = 0xFFF & ~(kListen | kTimeWait | kClosed);

// The start of `bytes` as a T. An older kernel's shorter struct leaves the rest zero.
template <typename T>
T Load(std::string_view bytes) {
  T value{};
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

// What follows an item of `size` bytes and its padding.
std::string_view After(std::string_view bytes, size_t size) {
  return bytes.substr(std::min<size_t>(NLMSG_ALIGN(size), bytes.size()));
}

std::string RemoteHost(const inet_diag_msg& message) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  inet_ntop(message.idiag_family, message.id.idiag_dst, text.data(), text.size());
  absl::string_view host = text.data();
  if (message.idiag_family == AF_INET || absl::ConsumePrefix(&host, "::ffff:")) {
    return std::string(host);
  }
  return absl::StrCat("[", host, "]");
}

TcpSocket ParseSocket(std::string_view payload) {
  const auto message = Load<inet_diag_msg>(payload);
  TcpSocket socket{.inode = message.idiag_inode,
                   .local_port = ntohs(message.id.idiag_sport),
                   .remote_port = ntohs(message.id.idiag_dport),
                   .remote_host = RemoteHost(message)};
  for (std::string_view rest = After(payload, sizeof message); !rest.empty();) {
    const auto attribute = Load<rtattr>(rest);
    if (attribute.rta_len < sizeof attribute) break;
    if (attribute.rta_type == INET_DIAG_INFO) {
      const auto info = Load<tcp_info>(After(rest.substr(0, attribute.rta_len), sizeof attribute));
      socket.bytes = info.tcpi_bytes_acked + info.tcpi_bytes_received;
    }
    rest = After(rest, attribute.rta_len);
  }
  return socket;
}

// Returns whether the whole answer came.
bool ListFamily(uint8_t family, uint32_t states, std::vector<TcpSocket>& sockets) {
  const Handle link(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  struct Request {
    nlmsghdr header;
    inet_diag_req_v2 body;
  };
  const Request request{.header = {.nlmsg_len = sizeof(Request),
                                   .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                                   .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP},
                        .body = {.sdiag_family = family,
                                 .sdiag_protocol = IPPROTO_TCP,
                                 .idiag_ext = 1U << (INET_DIAG_INFO - 1),
                                 .idiag_states = states}};
  if (send(link.get(), &request, sizeof request, 0) < 0) return false;

  std::array<char, 32768> buffer;
  ssize_t size = 0;
  // The kernel makes each part of the answer within the call before, so none needs waiting for.
  while ((size = recv(link.get(), buffer.data(), buffer.size(), MSG_DONTWAIT)) > 0) {
    for (std::string_view rest(buffer.data(), static_cast<size_t>(size)); !rest.empty();) {
      const auto header = Load<nlmsghdr>(rest);
      if (header.nlmsg_type != SOCK_DIAG_BY_FAMILY || header.nlmsg_len < sizeof header) {
        return header.nlmsg_type == NLMSG_DONE && Load<int32_t>(After(rest, sizeof header)) >= 0;
      }
      sockets.push_back(ParseSocket(After(rest.substr(0, header.nlmsg_len), sizeof header)));
      rest = After(rest, header.nlmsg_len);
    }
  }
  return false;
}

}  // namespace

std::vector<TcpSocket> ListTcpSockets(TcpRole role) {
  const uint32_t states = role == TcpRole::kListening ? kListen : kConnected;
  std::vector<TcpSocket> sockets;
  ListFamily(AF_INET, states, sockets);
  ListFamily(AF_INET6, states, sockets);
  return sockets;
}

bool CanListTcpSockets() {
  static const bool kAnswers = [] {
    std::vector<TcpSocket> ignored;
    return ListFamily(AF_INET, kListen, ignored);
  }();
  return kAnswers;
}

}  // namespace hangdog::platform
