#include "server/coordinator/sighting.h"

#include <algorithm>
#include <map>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/coordinator/wait_finder.h"

namespace hangdog::coordinator {
namespace {

// A verdict without stacks is better than none.
constexpr absl::Duration kLongestWaitForStacks = absl::Seconds(12);
// NCCL's report on a job is much the same from each of its hosts.
constexpr size_t kMostAttachmentsKept = 64;

}  // namespace

std::optional<v1::Incident> Sighting::Confirm(const membership::Training& training,
                                              const diagnosis::Finding& finding, const Moment& now,
                                              Outbox& outbox) {
  const std::string claim = absl::StrCat(std::string(finding.kind), finding.fatal, finding.fault);
  // Waits come and go around a suspicion, but a proof rests on each of them.
  const bool same_grounds = finding.fatal && !finding.overdue
                                ? finding.waits == waits_
                                : waits_.empty() || ShareAWait(waits_, finding.waits);
  if (claim != claim_ || !same_grounds) {
    claim_ = claim;
    waits_ = finding.waits;
    first_look_ = now.look;
  }
  // At once, since a launcher may be about to end the ranks.
  const size_t asked_before = asked_.size();
  RequestStacks(finding, outbox);
  if (asked_.size() > asked_before) last_request_ = now.monotonic;

  const auto looked_again = [&](const membership::Member* member) {
    return !member->heard || member->host->look() >= first_look_;
  };
  absl::flat_hash_set<std::string_view> silent;
  for (const membership::Member* member : training.Everyone()) {
    if (!member->heard) silent.insert(membership::AgentOf(*member->host));
  }
  std::erase_if(awaited_replies_, [&](const auto& reply) { return silent.contains(reply.second); });
  const bool has_stacks =
      awaited_replies_.empty() || now.monotonic - last_request_ > kLongestWaitForStacks;
  if (finding.provisional || !has_stacks || first_look_ == now.look ||
      !std::ranges::all_of(training.Everyone(), looked_again)) {
    return std::nullopt;
  }
  v1::Incident incident = wording::DescribeFinding(finding, std::exchange(stacks_, {}));
  incident.mutable_attachments()->Add(attachments_.begin(), attachments_.end());
  incident_context_.AttachTo(training, incident);
  return incident;
}

void Sighting::RequestStacks(const diagnosis::Finding& finding, Outbox& outbox) {
  std::map<std::string, v1::StackRequest> requests;
  for (const auto& [process, native] : wording::WantedStacks(finding)) {
    if (!asked_.insert(process).second) continue;
    requests[process.host].add_process_ids(process.id);
    if (native) requests[process.host].add_native_process_ids(process.id);
  }
  for (auto& [host, request] : requests) {
    awaited_replies_[outbox.RequestStacks(host, std::move(request))] = host;
  }
}

void Sighting::AddStacks(const std::string& host, const v1::StackReply& reply) {
  if (awaited_replies_.erase(reply.request_id()) == 0) return;
  for (const auto& [id, stacks] : reply.processes()) stacks_[{host, id}] = stacks;
  for (const v1::Attachment& attachment : reply.attachments()) {
    if (attachments_.size() < kMostAttachmentsKept) attachments_.push_back(attachment);
  }
  incident_context_.Add(host, reply);
}

}  // namespace hangdog::coordinator
