// What each agent is to do when it gets its next response.
#ifndef HANGDOG_SERVER_COORDINATOR_ORDER_QUEUE_H_
#define HANGDOG_SERVER_COORDINATOR_ORDER_QUEUE_H_

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "server/membership/training.h"

namespace hangdog::coordinator {

class OrderQueue {
 public:
  // Returns the id that the reply will have.
  int64_t RequestStacks(const std::string& agent, v1::StackRequest request) {
    request.set_id(++last_request_);
    *agents_[agent].response.add_stack_requests() = std::move(request);
    return last_request_;
  }

  void RequestHistory(const std::string& agent, v1::HistoryRequest request) {
    *agents_[agent].response.add_history_requests() = std::move(request);
  }

  // Returns false if it has been ordered before.
  bool End(const membership::ProcessKey& process) {
    Orders& orders = agents_[process.host];
    const bool is_new = orders.ended.insert(process.id).second;
    if (is_new) orders.response.add_end_process_ids(process.id);
    return is_new;
  }

  // For an agent that may have missed a response. What it must end is decided afresh.
  void WithdrawEndings(const std::string& agent) {
    agents_[agent].response.clear_end_process_ids();
    agents_[agent].ended.clear();
  }

  v1::WatchResponse Take(const std::string& agent) {
    return std::exchange(agents_[agent].response, {});
  }
  void Forget(const std::string& agent) { agents_.erase(agent); }

 private:
  struct Orders {
    v1::WatchResponse response;
    std::set<int64_t> ended;
  };

  std::map<std::string, Orders> agents_;
  int64_t last_request_ = 0;
};

}  // namespace hangdog::coordinator

#endif  // HANGDOG_SERVER_COORDINATOR_ORDER_QUEUE_H_
