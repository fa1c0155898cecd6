#ifndef HANGDOG_TESTS_BIG_JOB_STREAMS_H_
#define HANGDOG_TESTS_BIG_JOB_STREAMS_H_

// Many gRPC streams, each on a connection of its own, served by one thread.
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>

#include "grpcpp/completion_queue.h"
#include "grpcpp/create_channel.h"

namespace hangdog::sim {

// To a coordinator that needs no token.
inline std::shared_ptr<grpc::Channel> OwnConnection(const std::string& address) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetMaxReceiveMessageSize(-1);
  return grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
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
