#ifndef HANGDOG_TESTS_BIG_JOB_STREAMS_H_
#define HANGDOG_TESTS_BIG_JOB_STREAMS_H_

// Many gRPC streams, each on a connection of its own, served by one thread.
#include <chrono>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>

#include "client/rpc/connection.h"
#include "grpcpp/channel.h"
#include "grpcpp/client_context.h"
#include "grpcpp/completion_queue.h"

namespace hangdog::sim {

// Connects as a host does, with this user's own token, and adds that to `context`.
inline std::shared_ptr<grpc::Channel> OwnConnection(const std::string& address,
                                                    grpc::ClientContext& context) {
  const absl::StatusOr<rpc::Connection> connection = rpc::Connection::Open({address});
  if (!connection.ok()) throw std::runtime_error(std::string(connection.status().message()));
  connection->Authorize(context);
  // One at a time: thousands of handshakes on this one thread would outlast their timeouts.
  const auto deadline = std::chrono::system_clock::now() + std::chrono::minutes(2);
  if (!connection->channel()->WaitForConnected(deadline)) {
    throw std::runtime_error("cannot connect to " + address);
  }
  return connection->channel();
}

class EventLoop {
 public:
  grpc::CompletionQueue* queue() { return &queue_; }

  // A tag for gRPC, which has `next` called when its operation is done.
  static void* Then(std::function<void()> next) { return new std::function(std::move(next)); }

  // Throws std::runtime_error if an operation fails.
  void RunUntil(const std::function<bool()>& done) {
    while (!done()) {
      void* tag = nullptr;
      bool ok = false;
      if (!queue_.Next(&tag, &ok) || !ok) throw std::runtime_error("a stream has ended");
      const std::unique_ptr<std::function<void()>> next(static_cast<std::function<void()>*>(tag));
      (*next)();
    }
  }

 private:
  grpc::CompletionQueue queue_;
};

}  // namespace hangdog::sim

#endif  // HANGDOG_TESTS_BIG_JOB_STREAMS_H_
