// Calls to one job on a coordinator, through a relay. Any thread may use it.
//
// rendezvous.proto has the meaning of each call, and client/relay/messages.h its fields.
#ifndef HANGDOG_CLIENT_RANK_NATIVE_CHANNEL_H_
#define HANGDOG_CLIENT_RANK_NATIVE_CHANNEL_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "client/rank/framing/framing.h"
#include "client/rank/native/os.h"

namespace hangdog::native {

using framing::Fields;

// Unique among all processes of all hosts.
std::string NewId();

class Channel {
 public:
  struct Request {
    std::string_view verb;
    int64_t attempt = 0;
    // Negative for none.
    int rank = -1;
    // Zero for none.
    std::chrono::milliseconds timeout{};
    std::vector<std::string_view> arguments;
  };

  // `address` is HOST:PORT.
  Channel(std::string address, std::string job);

  const std::string& address() const { return address_; }
  const std::string& job() const { return job_; }

  // The fields of the answer. Throws StoreError.
  Fields Call(const Request& request);

 private:
  // Carries one call at a time.
  struct Connection {
    std::string client = NewId();
    int64_t sequence = 0;
    std::unique_ptr<os::Pipe> pipe;
  };

  Connection Borrow();
  void GiveBack(Connection connection);
  // Nothing if the relay has gone.
  std::optional<Fields> Try(Connection& connection, const Request& request,
                            std::chrono::milliseconds timeout);
  std::unique_ptr<os::Pipe> ConnectToRelay();

  const std::string address_;
  const std::string job_;
  const int pid_ = os::ProcessId();
  // The paths of the token and of the TLS files.
  Fields credentials_;

  // Guards all below.
  std::mutex mutex_;
  std::unique_ptr<os::Relay> own_relay_;
  std::vector<Connection> idle_;
};

}  // namespace hangdog::native

#endif  // HANGDOG_CLIENT_RANK_NATIVE_CHANNEL_H_
