// Holds a finding back until a second look has confirmed it and its stacks are in.
#ifndef HANGDOG_SERVER_COORDINATOR_SIGHTING_H_
#define HANGDOG_SERVER_COORDINATOR_SIGHTING_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "server/coordinator/outbox.h"
#include "server/diagnosis/diagnose.h"
#include "server/status/incident_context.h"
#include "server/wording/incident.h"

namespace hangdog::coordinator {

// Hosts report at different moments, so one look can show a cycle of waits that never existed at
// once. If each host, asked after that look, still has the same waits, then it did exist.
class Sighting {
 public:
  // To be called at each look that has the finding. Returns the whole incident once it is ready,
  // which ends the sighting.
  std::optional<v1::Incident> Confirm(const membership::Training& training,
                                      const diagnosis::Finding& finding, const Moment& now,
                                      Outbox& outbox);
  void AddStacks(const std::string& host, const v1::StackReply& reply);

 private:
  void RequestStacks(const diagnosis::Finding& finding, Outbox& outbox);

  std::string claim_;
  std::vector<diagnosis::WaitKey> waits_;
  int64_t first_look_ = 0;

  absl::flat_hash_set<membership::ProcessKey> asked_;
  absl::Time last_request_;
  // From the request's id to the agent.
  std::map<int64_t, std::string> awaited_replies_;
  wording::Stacks stacks_;
  std::vector<v1::Attachment> attachments_;
  status::IncidentContext incident_context_;
};

}  // namespace hangdog::coordinator

#endif  // HANGDOG_SERVER_COORDINATOR_SIGHTING_H_
