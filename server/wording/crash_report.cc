#include "server/wording/crash_report.h"

#include <algorithm>
#include <ranges>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/text/words.h"
#include "proto/util/store.h"
#include "server/wording/memory_figures.h"
#include "server/wording/signals.h"
#include "server/wording/wording.h"

namespace hangdog::diagnosis {
namespace {

using membership::Member;
using signatures::Cause;
using signatures::Signature;

// The process that failed first: a member or one of its workers.
struct Casualty {
  const Member& member;
  const v1::Process& process;
  // "rank 1", "a DataLoader worker of ranks 1-2"
  std::string who;
  std::vector<int> ranks;
};

void AddAdvice(const Signature& signature, v1::Incident& incident) {
  for (const std::string& advice : signature.advice) incident.add_advice(advice);
}

Finding DescribeKnown(const Casualty& casualty, const Signature& signature) {
  Finding finding = NewFinding(signature.kind, severity::kFatal,
                               absl::StrCat(casualty.who, " ", signature.summary), casualty.ranks);
  AddAdvice(signature, finding.incident);
  return finding;
}

Finding DescribeSignal(const Casualty& casualty) {
  const v1::Exit& exit = casualty.process.exit();
  const v1::Wait& broken = casualty.member.membership->broken_wait();
  const bool is_worker = casualty.process.worker();
  Finding finding;
  if (exit.out_of_memory()) {
    finding = DescribeKnown(casualty, SignatureOf(Cause::kHostOutOfMemory));
    finding.incident.add_evidence(
        "It got SIGKILL as the kernel's count of kills for lack of memory rose.");
  } else if (is_worker && exit.signal() == "SIGBUS") {
    finding = DescribeKnown(casualty, SignatureOf(Cause::kShmExhausted));
    finding.incident.add_evidence("It got SIGBUS, as a process does when shared memory is full.");
  } else if (IsRefusedCommit(exit.signal())) {
    finding = DescribeKnown(casualty, SignatureOf(Cause::kCommitLimit));
    finding.incident.add_evidence(absl::StrCat("It died of ", exit.signal(), "."));
  } else if (IsAbort(exit.signal()) && broken.call().operation() == v1::OPERATION_RECV &&
             !is_worker && !broken.guessed()) {
    finding = NewFinding(
        kind::kMismatch, severity::kFatal,
        absl::StrCat(casualty.who, " died of ", exit.signal(), " in ", CallText(broken.call())));
    finding.incident.set_likely(true);
    finding.incident.add_advice(
        "gloo aborts when a message is larger than the tensor that is to take it. Give the send "
        "and the recv the same size and dtype.");
  } else {
    finding = NewFinding(is_worker ? kind::kWorkerDied : kind::kRankCrashed, severity::kFatal,
                         absl::StrCat(casualty.who, " died of ", exit.signal()), casualty.ranks);
    finding.incident.add_advice(SignalAdvice(exit.signal()));
    if (exit.signal() == "SIGKILL" && casualty.process.private_bytes() > 0) {
      finding.incident.add_evidence(
          absl::StrCat("It held ", BytesText(casualty.process.private_bytes()), " of memory."));
    }
  }
  AddMemoryFigures(casualty.member, casualty.process, finding.incident);
  AddLocation(UserFrame(exit.frames()), finding.incident);
  if (!is_worker && !broken.guessed()) AddLocation(broken.site(), finding.incident);
  AddLocation(casualty.process.last_seen(), finding.incident);
  return finding;
}

void AddParticulars(const Casualty& casualty, const v1::Exception& exception, Cause cause,
                    v1::Incident& incident) {
  if (!exception.unpicklable_path().empty()) {
    incident.set_summary(absl::StrCat(casualty.who, " could not start a child process: ",
                                      exception.unpicklable_object(), " cannot be pickled"));
    incident.add_evidence(absl::StrCat("It is reached as ", exception.unpicklable_path(), "."));
  }
  if (cause == Cause::kMissingMainGuard) {
    // The line to guard is the script's own, at the top level.
    for (const v1::Frame& frame : std::views::reverse(exception.frames())) {
      if (frame.user_code()) AddLocation(frame, incident);
    }
    return;
  }
  if (cause == Cause::kPortInUse) {
    const v1::Membership& membership = *casualty.member.membership;
    const std::string& owner = membership.port_owner();
    const int port = StorePort(membership.store());
    incident.add_evidence(absl::StrCat(port == 0 ? "The port" : absl::StrCat("Port ", port),
                                       " is in use", owner.empty() ? "" : " by ", owner, "."));
  } else {
    for (const std::string& figure : signatures::Figures(cause, exception.message())) {
      incident.add_evidence(figure);
    }
  }
  incident.add_evidence(absl::StrCat("The error was ", ExceptionText(exception), "."));
  AddMemoryFigures(casualty.member, casualty.process, incident);
}

bool WasImporting(const v1::Exception& exception) {
  return std::ranges::any_of(exception.frames(), [](const v1::Frame& frame) {
    return frame.function().starts_with("_fixup_main_from");
  });
}

Finding DescribeException(const Casualty& casualty, const v1::Exception& exception) {
  const Signature* signature = Recognize(exception);
  Finding finding;
  if (signature != nullptr && signature->stage <= signatures::Stage::kFailure) {
    finding = DescribeKnown(casualty, *signature);
    AddParticulars(casualty, exception, signature->cause, finding.incident);
  } else {
    const bool is_worker = casualty.process.worker();
    finding = NewFinding(is_worker ? kind::kWorkerDied : kind::kRankCrashed, severity::kFatal,
                         absl::StrCat(casualty.who, " raised ", ExceptionText(exception)),
                         casualty.ranks);
    if (WasImporting(exception)) {
      finding.incident.add_evidence(
          "It was importing the script, as each spawned process does before it runs its function.");
    }
    if (is_worker) AddAdvice(SignatureOf(Cause::kWorkerException), finding.incident);
    finding.incident.add_advice("Mend this error. Any errors of other ranks follow from it.");
  }
  AddLocation(UserFrame(exception.frames()), finding.incident);
  return finding;
}

// Torch tells of a worker's end in its owner, with less detail than the worker itself has left.
std::optional<Finding> DescribeWorker(const Failure& failure, const Casualty& owner) {
  const std::string& message = failure.exception->message();
  if (!absl::StrContains(message, "DataLoader worker")) return std::nullopt;
  for (const v1::Process* worker : std::views::reverse(owner.member.workers)) {
    const Casualty casualty{owner.member, *worker, "a DataLoader worker of " + owner.who,
                            owner.ranks};
    const v1::Exception& hidden = worker->hidden_exception();
    if (!hidden.type().empty() && absl::StrContains(message, "Caught " + hidden.type())) {
      return DescribeException(casualty, hidden);
    }
    if (WasDismissed(*worker)) continue;
    if (worker->ending().has_exception()) {
      return DescribeException(casualty, worker->ending().exception());
    }
    if (!worker->exit().signal().empty() && !worker->has_dismissed_seconds_ago()) {
      return DescribeSignal(casualty);
    }
  }
  return std::nullopt;
}

}  // namespace

Finding DescribeCrash(const Failure& first, const std::vector<const Member*>& alike,
                      const Look& look) {
  const Casualty casualty{*first.member, *first.member->process,
                          look.training.solo ? "the program" : NamesOf(alike), RankList(alike)};
  if (first.exception == nullptr) return DescribeSignal(casualty);
  std::optional<Finding> finding = DescribeDeviceFailure(first, look);
  if (!finding) finding = DescribeWorker(first, casualty);
  if (!finding) finding = DescribeException(casualty, *first.exception);
  AddLocation(UserFrame(first.exception->frames()), finding->incident);
  return *std::move(finding);
}

}  // namespace hangdog::diagnosis
