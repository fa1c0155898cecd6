#include "server/coordinator/excerpt.h"

#include <algorithm>

#include "server/render/json.h"

namespace hangdog::coordinator {
namespace {

constexpr size_t kMostStacksOfCulprits = 8;
constexpr int kMostRows = 200;
constexpr int kMostAttachments = 4;

template <typename Message>
void Truncate(google::protobuf::RepeatedPtrField<Message>& list, int most) {
  if (list.size() > most) list.DeleteSubrange(most, list.size() - most);
}

}  // namespace

Excerpts::Excerpts(const v1::Incident& whole) : common_(render::WithoutStacks(whole)) {
  Truncate(*common_.mutable_rows(), kMostRows);
  Truncate(*common_.mutable_attachments(), kMostAttachments);
  if (common_.has_picture()) common_.mutable_picture()->clear_hosts();
  common_.add_limits(
      "The job is large, so this copy has only the stacks of this host and of the first ranks to "
      "blame. The coordinator's copy, in its state folder, has all.");
  for (const v1::ProcessStacks& stacks : whole.processes()) {
    const bool shown_to_all = of_culprits_.size() < kMostStacksOfCulprits &&
                              std::ranges::binary_search(whole.culprit_ranks(), stacks.rank());
    (shown_to_all ? of_culprits_ : by_host_[stacks.host()]).push_back(&stacks);
  }
}

v1::Incident Excerpts::For(const std::string& host) const {
  Stacks chosen = of_culprits_;
  if (const auto own = by_host_.find(host); own != by_host_.end()) {
    chosen.insert(chosen.end(), own->second.begin(), own->second.end());
  }
  std::ranges::stable_sort(chosen, {}, &v1::ProcessStacks::rank);
  v1::Incident incident = common_;
  for (const v1::ProcessStacks* stacks : chosen) *incident.add_processes() = *stacks;
  return incident;
}

}  // namespace hangdog::coordinator
