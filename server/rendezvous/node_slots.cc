#include "server/rendezvous/node_slots.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace hangdog::rendezvous {

NodeSlots::NodeSlots(const v1::Attempt& attempt, const Round& next, const std::set<int>& connected,
                     const std::set<int>& expected)
    : attempt_(attempt), is_over_(attempt.closed()) {
  for (const v1::Arrival& node : attempt.members()) {
    if (next.Find(node.member()) != nullptr) {
      is_over_ = true;
    } else if (node.released()) {
      continue;
    } else if (connected.contains(node.rank())) {
      ++connected_;
    } else if (expected.contains(node.rank())) {
      ++expected_;
    } else {
      unreachable_.push_back(&node);
    }
  }
  if (AreInDoubt()) {
    is_over_ = std::ranges::any_of(next.participants(), [&](const auto& entry) {
      return entry.second.arrival.replace_attempt() == attempt.number();
    });
  }
}

bool NodeSlots::IsFull() const {
  return !attempt_.members().empty() &&
         connected_ + expected_ + std::ssize(unreachable_) == attempt_.members(0).max_size();
}

bool NodeSlots::AreInUse() const { return connected_ + expected_ > 0 || AreInDoubt(); }

bool NodeSlots::ShouldRestart() const { return is_over_ || (!AreInDoubt() && !IsFull()); }

bool NodeSlots::NeedNoMoreNodes() const { return !is_over_ && connected_ > 0 && IsFull(); }

std::vector<std::string> NodeSlots::UnreachableOn(const std::string& host) const {
  std::vector<std::string> members;
  for (const v1::Arrival* node : unreachable_) {
    if (node->host() == host) members.push_back(node->member());
  }
  return members;
}

std::string NodeSlots::DescribeWait() const {
  const int64_t number = attempt_.number();
  if (AreInDoubt()) {
    const size_t others = unreachable_.size() - 1;
    return absl::StrCat(
        "attempt ", number, " of this job may still be running, but the coordinator cannot reach ",
        NameOf(*unreachable_[0]), others == 0 ? "" : absl::StrCat(" and ", others, " more"),
        " of its nodes; once you are sure that its workers have stopped, start a node with "
        "--rdzv-conf=replace_attempt=",
        number, ", or use another --rdzv-id");
  }
  if (!NeedNoMoreNodes()) return "";
  return absl::StrCat("attempt ", number, " of this job has all its nodes, so this one is a spare");
}

}  // namespace hangdog::rendezvous
