#include "server/coordinator/pending_finding.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/timings.h"
#include "server/coordinator/wait_finder.h"

namespace hangdog::coordinator {

std::optional<v1::Incident> PendingFinding::Confirm(const membership::Training& training,
                                                    const diagnosis::Finding& finding,
                                                    const Timestamp& now, OrderQueue& orders) {
  const std::string claim =
      absl::StrCat(std::string(finding.kind), finding.fatal ? "!" : "?", finding.fault);
  // Waits come and go around a suspicion, but a proof rests on each of them.
  const bool same_grounds = finding.fatal && !finding.overdue
                                ? finding.waits == waits_
                                : waits_.empty() || ShareAWait(waits_, finding.waits);
  if (claim != claim_ || !same_grounds) {
    claim_ = claim;
    waits_ = finding.waits;
    first_snapshot_ = now.snapshot;
  }

  // Stacks are asked for at once, since a launcher may be about to end the ranks.
  std::map<std::string, v1::StackRequest> requests;
  for (const auto& [process, native] : wording::WantedStacks(finding)) {
    if (!asked_.insert(process).second) continue;
    requests[process.host].add_process_ids(process.id);
    if (native) requests[process.host].add_native_process_ids(process.id);
  }
  for (auto& [agent, request] : requests) {
    awaited_replies_[orders.RequestStacks(agent, std::move(request))] = agent;
    last_request_ = now.monotonic;
  }

  bool confirmed = first_snapshot_ != now.snapshot && !finding.provisional;
  absl::flat_hash_set<std::string_view> silent;
  for (const membership::Member* member : training.Everyone()) {
    if (!member->heard) silent.insert(membership::AgentOf(*member->host));
    if (member->heard && member->host->snapshot() < first_snapshot_) confirmed = false;
  }
  std::erase_if(awaited_replies_, [&](const auto& reply) { return silent.contains(reply.second); });
  const bool has_stacks =
      awaited_replies_.empty() || now.monotonic - last_request_ > kTimings.stacks_timeout;
  if (!confirmed || !has_stacks) return std::nullopt;

  v1::Incident incident = wording::DescribeFinding(finding, std::exchange(stacks_, {}));
  incident.mutable_attachments()->Add(attachments_.begin(), attachments_.end());
  incident_context_.AttachTo(training, incident);
  return incident;
}

void PendingFinding::AddStacks(const std::string& agent, const v1::StackReply& reply) {
  // NCCL's report on a job is much the same from each of its hosts.
  constexpr size_t kMaxAttachments = 64;
  if (awaited_replies_.erase(reply.request_id()) == 0) return;
  for (const auto& [id, stacks] : reply.processes()) stacks_[{agent, id}] = stacks;
  for (const v1::Attachment& attachment : reply.attachments()) {
    if (attachments_.size() < kMaxAttachments) attachments_.push_back(attachment);
  }
  incident_context_.Add(agent, reply);
}

}  // namespace hangdog::coordinator
