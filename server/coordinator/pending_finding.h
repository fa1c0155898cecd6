// Holds a finding back until a second snapshot has confirmed it and its stacks are in.
#ifndef HANGDOG_SERVER_COORDINATOR_PENDING_FINDING_H_
#define HANGDOG_SERVER_COORDINATOR_PENDING_FINDING_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "server/coordinator/incident_history.h"
#include "server/coordinator/order_queue.h"
#include "server/status/incident_context.h"
#include "server/wording/incident.h"

namespace hangdog::coordinator {

// Hosts report at different moments, so one snapshot can show a cycle of waits that never existed
// at once. If each host, asked after that snapshot, still has the same waits, then it did exist.
class PendingFinding {
 public:
  // To be called for each snapshot that has the finding, until it returns the whole incident.
  std::optional<v1::Incident> Confirm(const membership::Training& training,
                                      const diagnosis::Finding& finding, const Timestamp& now,
                                      OrderQueue& orders);
  void AddStacks(const std::string& agent, const v1::StackReply& reply);

 private:
  std::string claim_;
  std::vector<diagnosis::WaitKey> waits_;
  int64_t first_snapshot_ = 0;

  absl::flat_hash_set<membership::ProcessKey> asked_;
  absl::Time last_request_;
  // From the request's id to the agent.
  std::map<int64_t, std::string> awaited_replies_;
  wording::Stacks stacks_;
  std::vector<v1::Attachment> attachments_;
  status::IncidentContext incident_context_;
};

}  // namespace hangdog::coordinator

#endif  // HANGDOG_SERVER_COORDINATOR_PENDING_FINDING_H_
