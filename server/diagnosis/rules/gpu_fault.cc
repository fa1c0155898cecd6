// The driver has reported an error on a rank's GPU, or lost the GPU.
#include "server/diagnosis/rules/rules.h"

namespace hangdog::diagnosis {
namespace {

// A job that has run on for this long has survived the error, and a new stall has another cause.
constexpr double kMaxFaultAgeSeconds = 120;
constexpr int kXidFallenOffTheBus = 79;

bool HasFault(const Member& member) {
  const v1::GpuFault& fault = member.process->gpu_fault();
  const bool lost = fault.xid() == 0 || fault.xid() == kXidFallenOffTheBus;
  return member.process->has_gpu_fault() && (lost || fault.seconds_ago() < kMaxFaultAgeSeconds);
}

}  // namespace

std::optional<Finding> FindGpuFault(const Snapshot& snapshot) {
  const Members owners = SelectMembers(snapshot.training, HasFault);
  if (owners.empty()) return std::nullopt;
  Finding finding = NewFinding(Cause::kGpuFault, kind::kGpuError, owners);
  finding.permanent = true;
  if (!snapshot.failures.empty()) RestOn(snapshot.failures.front(), finding);
  if (snapshot.training.solo) finding.proven_dead = false;
  return finding;
}

}  // namespace hangdog::diagnosis
