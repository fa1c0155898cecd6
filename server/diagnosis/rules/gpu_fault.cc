// The driver has reported an error on a rank's GPU, or lost the GPU.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "common/text/gpu_fault_words.h"
#include "common/text/words.h"
#include "server/diagnosis/rules/rules.h"
#include "server/wording/wording.h"

namespace hangdog::diagnosis {
namespace {

// A job that has run on for this long has survived the error, and a new stall has another cause.
constexpr double kLongestAftermathSeconds = 120;
constexpr int kXidFallenOffTheBus = 79;

bool HasFault(const membership::Member& member) {
  const v1::GpuFault& fault = member.process->gpu_fault();
  const bool lost = fault.xid() == 0 || fault.xid() == kXidFallenOffTheBus;
  return member.process->has_gpu_fault() &&
         (lost || fault.seconds_ago() < kLongestAftermathSeconds);
}

}  // namespace

std::optional<Finding> FindGpuFault(const Look& look) {
  std::vector<const membership::Member*> owners = look.training.Everyone();
  std::erase_if(owners, [](const membership::Member* member) { return !HasFault(*member); });
  if (owners.empty()) return std::nullopt;

  const membership::Member& first = *owners.front();
  const v1::GpuFault& fault = first.process->gpu_fault();
  const bool failed = !look.failures.empty();
  Finding finding = NewFinding(
      kind::kGpuError, failed ? severity::kFatal : severity::kWarning,
      absl::StrCat("the GPU of ", NamesOf(owners), " ", GpuFaultText(fault)), RankList(owners));
  v1::Incident& incident = finding.incident;
  incident.add_evidence(absl::StrCat("It is ", fault.uuid(), ", a ", fault.device_name(), "."));
  incident.add_advice(GpuFaultAdvice(fault));
  finding.lasting = true;
  if (failed) {
    const Failure& failure = look.failures.front();
    finding.fault = FaultOf(*failure.member);
    finding.hopeless = !look.training.solo;
    if (failure.exception != nullptr) {
      incident.add_evidence(absl::StrCat(Capitalized(NameOf(*failure.member)), " then raised ",
                                         ExceptionText(*failure.exception), "."));
      AddLocation(UserFrame(failure.exception->frames()), incident);
    }
  }
  AddLocation(first.process->last_seen(), incident);
  return finding;
}

}  // namespace hangdog::diagnosis
