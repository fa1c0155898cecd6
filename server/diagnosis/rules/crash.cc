// A process failed of its own fault.
#include <ranges>

#include "absl/strings/match.h"
#include "server/diagnosis/rules/device_fault.h"
#include "server/diagnosis/rules/rules.h"

namespace hangdog::diagnosis {
namespace {

bool AreAlike(const Failure& a, const Failure& b) {
  if (a.exception == nullptr || b.exception == nullptr) {
    return a.exception == b.exception &&
           a.member->process->exit().signal() == b.member->process->exit().signal();
  }
  return a.exception->type() == b.exception->type() && a.signature == b.signature &&
         SiteKey(UserFrame(a.exception->frames())) == SiteKey(UserFrame(b.exception->frames()));
}

Failure FromException(const Member& member, const v1::Process& process,
                      const v1::Exception& exception) {
  const signatures::Signature* signature = Recognize(exception);
  if (signature != nullptr && signature->stage > signatures::Stage::kFailure) signature = nullptr;
  return {.member = &member, .process = &process, .exception = &exception, .signature = signature};
}

Failure FromSignal(const Member& member, const v1::Process& process) {
  Failure failure{.member = &member, .process = &process};
  const v1::Exit& exit = process.exit();
  if (exit.out_of_memory()) {
    failure.signature = &SignatureOf(signatures::Cause::kHostOutOfMemory);
  } else if (process.worker() && exit.signal() == "SIGBUS") {
    failure.signature = &SignatureOf(signatures::Cause::kShmExhausted);
  } else if (exit.signal().ends_with("(0xC000012D)")) {
    // Windows refused the process the memory that it needed to start or to grow its stack.
    failure.signature = &SignatureOf(signatures::Cause::kCommitLimit);
  }
  return failure;
}

// torch tells of a worker's end in its owner, with less detail than the worker itself has left.
Failure FindOrigin(const Failure& failure) {
  const Member& member = *failure.member;
  if (failure.exception == nullptr) return FromSignal(member, *member.process);
  const std::string& message = failure.exception->message();
  for (const v1::Process* worker : std::views::reverse(member.workers)) {
    if (!absl::StrContains(message, "DataLoader worker")) break;
    const v1::Exception& hidden = worker->hidden_exception();
    if (!hidden.type().empty() && absl::StrContains(message, "Caught " + hidden.type())) {
      return FromException(member, *worker, hidden);
    }
    if (WasToldToEnd(*worker)) continue;
    if (worker->ending().has_exception()) {
      return FromException(member, *worker, worker->ending().exception());
    }
    if (!worker->exit().signal().empty() && !worker->has_told_to_end_seconds_ago()) {
      return FromSignal(member, *worker);
    }
  }
  return FromException(member, *member.process, *failure.exception);
}

// `alike` are the members that failed as `first` did, its own included.
Finding NewCrash(const Failure& first, const Members& alike) {
  const Failure origin = FindOrigin(first);
  const bool in_worker = origin.process->worker();
  Finding finding =
      NewFinding(Cause::kCrash, in_worker ? kind::kWorkerDied : kind::kRankCrashed, alike);
  finding.origin = origin;
  const v1::Wait& broken = first.member->membership->broken_wait();
  if (origin.signature != nullptr) {
    // A signature with no kind of its own leaves a worker's crash a worker's.
    if (std::string_view(origin.signature->kind) != kind::kRankCrashed) {
      finding.kind = origin.signature->kind;
    }
  } else if (origin.exception == nullptr && IsAbort(origin.process->exit().signal()) &&
             !in_worker && broken.call().operation() == v1::OPERATION_RECV && !broken.guessed() &&
             !IsOnDevice(*first.member, broken)) {
    finding.cause = Cause::kOversizedMessage;
    finding.kind = kind::kMismatch;
    finding.culprits.clear();
    finding.likely = true;
  }
  return finding;
}

// A plain script's own traceback says enough, and a launcher's only repeats its child's.
bool IsWorthReportingAlone(const Member& member, std::string_view kind) {
  const auto failed = [](const v1::Process* child) {
    return child->ending().has_exception() || !child->exit().signal().empty();
  };
  return kind != kind::kRankCrashed && kind != kind::kRendezvous && kind != kind::kMismatch &&
         std::ranges::none_of(member.children, failed);
}

// A mismatch that has just completed, in the group of the rank's last call. It gave wrong results.
const Divergence* RecentCorruption(const Failure& failure, const Snapshot& snapshot) {
  const v1::Wait& last = *failure.wait;
  if (failure.exception == nullptr || failure.signature != nullptr ||
      last.seconds() - failure.seconds_ago > kTimings.stall_after.seconds) {
    return nullptr;
  }
  for (const GroupCalls& calls : snapshot.groups) {
    for (const Divergence& divergence : calls.divergences) {
      const v1::Group* group = FindGroup(*failure.member, divergence.group());
      if (group != nullptr && group->name() == last.group() && divergence.completed() &&
          !divergence.splits && group->issued() - divergence.number < kMaxCallsAfterMismatch) {
        return &divergence;
      }
    }
  }
  return nullptr;
}

Waiters WaitersForDead(const Snapshot& snapshot) {
  const Training& training = snapshot.training;
  if (training.ambiguous) return {};
  const bool lost_before_joining = training.launch_size == training.world_size &&
                                   std::ranges::any_of(training.missing_processes, &Member::over);
  const auto is_over = [&](int rank) {
    const Member* peer = training.Find(rank);
    return peer != nullptr && peer->over();
  };
  Memo<RankList, bool> has_lost;
  return snapshot.waits.Select([&](const Waiter& waiter) {
    const RankList& ranks = waiter.dependency->participants();
    return (lost_before_joining && waiter.wait->kind() == v1::WAIT_KIND_JOIN) ||
           has_lost.Of(ranks, [&] { return std::ranges::any_of(ranks, is_over); });
  });
}

}  // namespace

std::optional<Finding> FindCrash(const Snapshot& snapshot) {
  const auto first = std::ranges::find(snapshot.failures, false, &Failure::victim);
  if (first == snapshot.failures.end()) return std::nullopt;
  Members alike;
  std::vector<int> victims;
  for (const Failure& failure : snapshot.failures) {
    if (!failure.victim && AreAlike(*first, failure)) alike.push_back(failure.member);
    if (failure.victim && failure.member->rank != kNoRank) victims.push_back(failure.member->rank);
  }
  const Training& training = snapshot.training;
  const Member& member = *first->member;
  std::optional<Finding> finding = FindDeviceFault(*first, snapshot);
  if (!finding) finding = NewCrash(*first, alike);
  if (training.solo && !IsWorthReportingAlone(member, finding->kind)) return std::nullopt;

  RestOn(*first, *finding);
  finding->waiters = WaitersForDead(snapshot);
  finding->others = victims;
  if (!training.ambiguous) finding->divergence = RecentCorruption(*first, snapshot);
  finding->proven_dead =
      !training.solo && (!finding->waiters.empty() || !victims.empty() ||
                         std::ranges::all_of(training.Everyone(), &Member::over));
  const bool awaits_count = first->exception != nullptr && first->exception->has_device() &&
                            !first->exception->device().has_gpus();
  const double usual_exit = kTimings.usual_exit.seconds;
  finding->provisional =
      first->seconds_ago < (awaits_count ? kTimings.gpu_count_timeout.seconds : 0) ||
      (member.alive() && first->seconds_ago < 2 * usual_exit &&
       member.activity().idle_seconds() < usual_exit);
  return finding;
}

}  // namespace hangdog::diagnosis
