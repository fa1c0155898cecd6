// The details of a crash, by its cause: a known error, a signal or a plain exception.
#include <algorithm>
#include <ranges>

#include "proto/util/store.h"
#include "server/wording/causes.h"
#include "server/wording/failure.h"
#include "server/wording/memory_figures.h"

namespace hangdog::wording {
namespace {

using diagnosis::Failure;

void AddSignalEvidence(const Failure& origin, v1::Incident& incident) {
  const v1::Process& process = *origin.process;
  const std::string& signal = process.exit().signal();
  const v1::Wait& broken = origin.member->membership->broken_wait();
  if (origin.Is(signatures::Cause::kHostOutOfMemory)) {
    incident.add_evidence("It got SIGKILL as the kernel's count of kills for lack of memory rose.");
  } else if (origin.Is(signatures::Cause::kShmExhausted)) {
    incident.add_evidence("It got SIGBUS, as a process does when shared memory is full.");
  } else if (origin.signature != nullptr) {
    AddEvidence(incident, "It died of ", signal);
  } else if (signal == "SIGKILL" && process.private_bytes() > 0) {
    AddEvidence(incident, "It held ", BytesText(process.private_bytes()), " of memory");
  }
  if (diagnosis::IsAbort(signal) && !process.worker() && !process.native() &&
      diagnosis::IsOnDevice(*origin.member, broken) &&
      broken.call().state() != v1::CALL_STATE_DONE) {
    incident.clear_advice();
    incident.add_advice(
        "Read this rank's last output, or give it to hangdog explain. torch's watchdog aborts a "
        "rank after an error of CUDA or NCCL, and other native code may do so too.");
  }
  AddMemoryFigures(*origin.member, process, incident);
  AddLocation(UserFrame(process.exit().frames()), incident);
  if (!process.worker() && !broken.guessed()) AddLocation(broken.site(), incident);
  AddLocation(process.last_seen(), incident);
}

void AddKnownErrorDetails(const Failure& origin, const std::string& who, v1::Incident& incident) {
  const v1::Exception& exception = *origin.exception;
  if (!exception.unpicklable_path().empty()) {
    incident.set_summary(absl::StrCat(who, " could not start a child process: ",
                                      exception.unpicklable_object(), " cannot be pickled"));
    AddEvidence(incident, "It is reached as ", exception.unpicklable_path());
  }
  if (origin.Is(signatures::Cause::kMissingMainGuard)) {
    // The line to guard is the script's own, at the top level.
    for (const v1::Frame& frame : std::views::reverse(exception.frames())) {
      if (frame.user_code()) AddLocation(frame, incident);
    }
    return;
  }
  if (origin.Is(signatures::Cause::kPortInUse)) {
    const v1::Membership& membership = *origin.member->membership;
    const std::string& owner = membership.port_owner();
    const int port = StorePort(membership.store());
    AddEvidence(incident, port == 0 ? "The port" : absl::StrCat("Port ", port), " is in use",
                owner.empty() ? "" : " by ", owner);
  } else {
    for (const std::string& figure : Figures(origin.signature->cause, exception.message())) {
      incident.add_evidence(figure);
    }
  }
  AddEvidence(incident, "The error was ", ExceptionText(exception));
  AddMemoryFigures(*origin.member, *origin.process, incident);
}

void DescribeOrigin(const Finding& finding, v1::Incident& incident) {
  const Failure& origin = finding.origin;
  const FailureFacts facts = {
      .who = (origin.process == origin.member->process ? "" : "a DataLoader worker of ") +
             (finding.snapshot->training.solo ? "the program" : NamesOf(finding.members)),
      .signature = origin.signature,
      .exception = origin.exception == nullptr ? "" : ExceptionText(*origin.exception),
      .signal = origin.process->exit().signal(),
      .in_worker = origin.process->worker()};
  if (finding.cause == Cause::kOversizedMessage) {
    const v1::Call& call = origin.member->membership->broken_wait().call();
    incident.set_summary(
        absl::StrCat(facts.who, " died of ", facts.signal, " in ", CallText(call)));
  } else {
    DescribeFailure(facts, incident);
  }
  if (origin.exception == nullptr) {
    AddSignalEvidence(origin, incident);
    return;
  }
  const auto imports_main = [](const v1::Frame& frame) {
    return frame.function().starts_with("_fixup_main_from");
  };
  if (origin.signature != nullptr) {
    AddKnownErrorDetails(origin, facts.who, incident);
  } else if (std::ranges::any_of(origin.exception->frames(), imports_main)) {
    incident.add_evidence(
        "It was importing the script, as each spawned process does before it runs its function.");
  }
  AddLocation(UserFrame(origin.exception->frames()), incident);
}

}  // namespace

void DescribeCrash(const Finding& finding, v1::Incident& incident) {
  const Failure& first = *finding.failure;
  if (finding.cause == Cause::kInvalidDevice) {
    incident = InvalidDeviceIncident(first.exception->device().gpus(), finding.gpu_demand,
                                     finding.gpu_requests);
  } else if (finding.cause == Cause::kSharedDevice) {
    std::vector<int> ranks;
    ranks.reserve(finding.gpu_requests.size());
    for (const DeviceRequest& request : finding.gpu_requests) ranks.push_back(request.rank);
    incident = SharedDeviceIncident(first.exception->device().gpus(), finding.gpu_demand, ranks,
                                    std::nullopt);
  } else {
    DescribeOrigin(finding, incident);
  }
  if (first.exception != nullptr) AddLocation(UserFrame(first.exception->frames()), incident);
  if (finding.divergence != nullptr) DescribeEarlierMismatch(finding, incident);
  const Member& member = *first.member;
  if (member.alive() && member.activity().idle_seconds() >= kTimings.usual_exit.seconds) {
    AddEvidence(incident, NameOf(member),
                " cannot exit, so this error may not have been printed: a thread, a child process "
                "or an exit handler holds it");
  }
  AddWaiterRows(finding.waiters, incident);
  if (!finding.others.empty()) {
    AddEvidence(incident, RanksText(finding.others), " failed only as a result");
  }
}

}  // namespace hangdog::wording
