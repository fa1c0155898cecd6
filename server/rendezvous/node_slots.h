// What is known of the nodes of a job's latest attempt, and what follows for the next one.
#ifndef HANGDOG_SERVER_RENDEZVOUS_NODE_SLOTS_H_
#define HANGDOG_SERVER_RENDEZVOUS_NODE_SLOTS_H_

#include <set>
#include <string>
#include <vector>

#include "server/rendezvous/round.h"

namespace hangdog::rendezvous {

// A node's workers count as running until it says otherwise, by joining again or by releasing its
// slot. Silence says nothing, since workers go on without their coordinator.
class NodeSlots {
 public:
  // `connected` are the ranks that have a keep-alive open, and `expected` those that had one a
  // moment ago. `attempt` must outlive this.
  NodeSlots(const v1::Attempt& attempt, const Round& next, const std::set<int>& connected,
            const std::set<int>& expected);

  // Whether the next attempt might run beside this one.
  bool AreInUse() const;
  // Whether the running nodes should stop their workers, for those that wait.
  bool ShouldRestart() const;
  // Whether the job is full, and is seen to run.
  bool NeedNoMoreNodes() const;
  // Why a newcomer waits, and what the user can do. Empty if it need only wait for a restart.
  std::string DescribeWait() const;
  // The members on `host` that cannot be reached. A newcomer there may see that they have gone.
  std::vector<std::string> UnreachableOn(const std::string& host) const;

 private:
  bool AreInDoubt() const { return !unreachable_.empty() && !is_over_; }
  bool IsFull() const;

  const v1::Attempt& attempt_;
  int connected_ = 0;
  int expected_ = 0;
  std::vector<const v1::Arrival*> unreachable_;
  // A node's workers cannot go on once a peer has given the attempt up.
  bool is_over_ = false;
};

}  // namespace hangdog::rendezvous

#endif  // HANGDOG_SERVER_RENDEZVOUS_NODE_SLOTS_H_
