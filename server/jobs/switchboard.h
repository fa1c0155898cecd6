// Takes the rendezvous calls that come by one line to their jobs.
#ifndef HANGDOG_SERVER_JOBS_SWITCHBOARD_H_
#define HANGDOG_SERVER_JOBS_SWITCHBOARD_H_

#include <map>
#include <memory>
#include <string>
#include <utility>

#include "server/jobs/hub.h"

namespace hangdog::jobs {

// Not thread-safe.
class Switchboard {
 public:
  Switchboard(Hub& hub, std::shared_ptr<rendezvous::Line> line)
      : hub_(hub), line_(std::move(line)) {}
  // Withdraws the calls that still wait.
  ~Switchboard();
  Switchboard(const Switchboard&) = delete;
  Switchboard& operator=(const Switchboard&) = delete;

  void Call(v1::CallRequest call);

 private:
  Hub& hub_;
  std::shared_ptr<rendezvous::Line> line_;
  // Held, so that none expires while its ranks may call again.
  std::map<std::string, std::shared_ptr<Job>> jobs_;
};

}  // namespace hangdog::jobs

#endif  // HANGDOG_SERVER_JOBS_SWITCHBOARD_H_
