#include "server/wording/mismatch_advice.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/text/words.h"
#include "server/wording/wording.h"

namespace hangdog::diagnosis {
namespace {

constexpr char kSameOrder[] = "Every rank must make the same collective calls in the same order.";
constexpr char kEvenBatches[] =
    "Give every rank the same number of batches (a DistributedSampler, or drop_last=True), or run "
    "the loop under `with model.join():`.";

const v1::Call& CallOf(const Side& side) { return *side.front().call; }
std::string Who(const Side& side) { return RanksText(RanksOfSide(side)); }

bool SamePlace(const v1::Call& a, const v1::Call& b) {
  return SiteKey(a.site()) == SiteKey(b.site()) && a.origin() == b.origin();
}

// Whether `other` has been making the call that `side` makes now, as it would in a shared loop.
bool IsRoutine(const Side& side, const Side& other) {
  const v1::Call& call = CallOf(side);
  return std::ranges::any_of(other.front().group->calls(), [&](const v1::Call& earlier) {
    const bool alike =
        call.inferred() ? earlier.origin() == call.origin() : SamePlace(earlier, call);
    return earlier.number() < call.number() && alike;
  });
}

bool AdviseOnGradients(const Side& side, const Side& other, v1::Incident& incident) {
  const v1::Process& process = *side.front().member->process;
  if (!process.has_unreduced() || CallOf(other).origin() != v1::ORIGIN_DDP_BACKWARD) return false;
  const v1::UnreducedGradients& unreduced = process.unreduced();
  incident.add_evidence(
      absl::StrCat("On ", Who(side), ", DDP still waits for gradients of the forward pass at ",
                   PlaceText(unreduced.site()), unreduced.parameters().empty() ? "" : ": ",
                   absl::StrJoin(unreduced.parameters(), ", "), "."));
  incident.add_advice(
      "If a branch leaves some parameters out of the loss, pass find_unused_parameters=True to "
      "DistributedDataParallel. If backward() was skipped, skip it on all ranks or on none.");
  AddLocation(unreduced.site(), incident);
  return true;
}

bool AdviseOnException(const Side& side, v1::Incident& incident) {
  if (!side.front().member->process->has_exception_in_flight()) return false;
  incident.add_advice(
      absl::StrCat("Mend that exception first. It took ", Who(side),
                   " into an except or finally block, and the other ranks did not follow."));
  return true;
}

std::string AdviceOnArguments(const v1::Call& a, const v1::Call& b) {
  if (a.origin() == v1::ORIGIN_DDP_SETUP || a.origin() == v1::ORIGIN_DDP_BACKWARD) {
    return "Every rank must build the same model, with the same parameters frozen.";
  }
  if (a.peer() != b.peer()) {
    return "Every rank must name the same root. src and dst are global ranks, not local ones.";
  }
  if (a.dtype() != b.dtype()) {
    return "Give the tensor the same dtype on every rank, as in torch.tensor(x, "
           "dtype=torch.float64). An empty sum, for one, is an integer.";
  }
  if (a.elements() != b.elements()) {
    return "The tensor must have the same size on every rank: pad it to a common size, or use "
           "all_gather_object.";
  }
  return "Every rank must pass the same reduce op.";
}

std::string AdviceOnOrder(const Side& odd, const Side& rest) {
  const bool odd_is_routine = IsRoutine(odd, rest);
  const bool rest_is_routine = IsRoutine(rest, odd);
  if (CallOf(odd).origin() == v1::ORIGIN_DDP_FORWARD && !odd_is_routine) {
    return absl::StrCat("Only ", Who(odd),
                        " ran this forward pass, and the DDP wrapper's forward talks to all ranks. "
                        "To evaluate on one rank, call model.module(...) instead.");
  }
  if (odd_is_routine && !rest_is_routine) {
    return absl::StrCat(Capitalized(Who(odd)), " began one more batch than ", Who(rest), ". ",
                        kEvenBatches);
  }
  if (rest_is_routine && !odd_is_routine) {
    return absl::StrCat(
        Capitalized(Who(odd)),
        " reached this call alone. If it is under a condition "
        "such as `if rank == 0`, make it on all ranks or take it out. If it follows "
        "the loop, ",
        Who(odd), " had one fewer batch, or skipped a backward pass.",
        odd.size() == rest.size() ? absl::StrCat(" ", kEvenBatches) : "");
  }
  return absl::StrCat(kSameOrder, " Look for a condition or a loop count that differs on ",
                      Who(odd), ".");
}

}  // namespace

void AddMismatchAdvice(const Divergence& divergence, v1::Incident& incident) {
  const Side& odd = divergence.sides.front();
  const Side& rest = divergence.sides.back();
  for (const Side& side : divergence.sides) AddHiddenExceptions(*side.front().member, incident);
  if (AdviseOnException(odd, incident) || AdviseOnException(rest, incident) ||
      AdviseOnGradients(odd, rest, incident) || AdviseOnGradients(rest, odd, incident)) {
    return;
  }
  const v1::Call& a = CallOf(odd);
  const v1::Call& b = CallOf(rest);
  const bool alike = a.operation() == b.operation() && a.origin() == b.origin();
  if (alike && (SamePlace(a, b) || IsRoutine(odd, rest) == IsRoutine(rest, odd))) {
    incident.add_advice(AdviceOnArguments(a, b));
    if (!SamePlace(a, b)) incident.add_advice(kSameOrder);
    return;
  }
  // On a tie, the likelier mistake is a forward pass, or else a call that is new to the loop.
  const bool is_tie = odd.size() == rest.size();
  const bool is_new =
      a.origin() != v1::ORIGIN_DDP_FORWARD && IsRoutine(odd, rest) && !IsRoutine(rest, odd);
  const bool swap = is_tie && (b.origin() == v1::ORIGIN_DDP_FORWARD || is_new);
  incident.add_advice(swap ? AdviceOnOrder(rest, odd) : AdviceOnOrder(odd, rest));
}

}  // namespace hangdog::diagnosis
