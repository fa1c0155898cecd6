// A DataLoader worker could not hand a batch over. It says so only on stderr and carries on, and
// its owner waits for that batch for good.
#include "server/diagnosis/rules/rules.h"

namespace hangdog::diagnosis {
namespace {

constexpr double kIdleSeconds = 3;

const v1::Exception* LostBatchOf(const Member& member) {
  if (member.over() || member.activity().idle_seconds() < kIdleSeconds ||
      !member.membership->waits().empty()) {
    return nullptr;
  }
  for (const v1::Process* worker : member.workers) {
    if (!worker->has_exit() && worker->hidden_exception().lost_batch()) {
      return &worker->hidden_exception();
    }
  }
  return nullptr;
}

}  // namespace

std::optional<Finding> FindLostBatch(const Snapshot& snapshot) {
  const Members owners = SelectMembers(snapshot.training, LostBatchOf);
  if (owners.empty()) return std::nullopt;

  const Member& first = *owners.front();
  Finding finding = NewFinding(Cause::kLostBatch, kind::kRankStuck, owners);
  finding.origin.exception = LostBatchOf(first);
  const signatures::Signature* signature = Recognize(*finding.origin.exception);
  if (signature != nullptr && signature->stage == signatures::Stage::kExhaustion) {
    finding.cause = Cause::kLostBatchForMemory;
    finding.kind = signature->kind;
    finding.origin.signature = signature;
  }
  for (const Member* owner : owners) {
    finding.suspects.push_back({.member = owner});
    finding.waits.push_back({owner->key()});
  }
  finding.seconds = first.activity().idle_seconds();
  return finding;
}

}  // namespace hangdog::diagnosis
