// The ranks cannot find each other.
#include "proto/util/store.h"
#include "server/diagnosis/rules/rules.h"

namespace hangdog::diagnosis {
namespace {

Finding NewFault(Cause cause, std::vector<int> culprits = {}) {
  return {.cause = cause, .kind = kind::kRendezvous, .culprits = std::move(culprits)};
}

std::optional<Finding> FindDuplicates(const Training& training) {
  const auto& members = training.members;
  Members doubled;
  for (size_t i = 1; i < members.size(); ++i) {
    if (members[i].rank != members[i - 1].rank) continue;
    doubled.insert(doubled.end(), {&members[i - 1], &members[i]});
  }
  if (doubled.empty()) return std::nullopt;
  Finding finding = NewFinding(Cause::kDuplicateRank, kind::kRendezvous, doubled);
  finding.fault = "duplicates in " + training.id;
  return finding;
}

std::optional<Finding> FindLostChild(const Training& training) {
  if (training.launch_size != training.world_size) return std::nullopt;
  Members lost;
  for (const Member& member : training.missing_processes) {
    if (!member.alive() && !WasToldToEnd(*member.process)) lost.push_back(&member);
  }
  if (lost.empty()) return std::nullopt;
  Finding finding = NewFinding(Cause::kExitedBeforeJoining, kind::kRendezvous, lost);
  finding.fault = FaultOf(*lost.front());
  const v1::Process& first = *lost.front()->process;
  finding.provisional = first.slot().collected() && !first.slot().by_torch() &&
                        first.exit().seconds_ago() < kTimings.replace_before_joining.seconds;
  return finding;
}

bool FoundOldFile(const Member& member) {
  return member.membership->store_had_data() && StorePort(member.membership->store()) == 0;
}

// A node that torchrun restarts only for the others' sake does not count that, so one rank tells.
bool HasOldTorchrunStore(const Training& training) {
  return std::ranges::any_of(training.members, [](const Member& member) {
    return member.membership->store_had_data() && StorePort(member.membership->store()) != 0;
  });
}

std::optional<Finding> FindWrongSetting(const Training& training) {
  const auto& members = training.members;
  std::map<std::string, Members> by_world_size;
  std::map<std::string, Members> by_store;
  for (const Member& member : members) {
    by_world_size[std::to_string(member.membership->world_size())].push_back(&member);
    // Hosts may have different names for the coordinator.
    const std::string job(StoreJob(member.membership->store()));
    by_store[job.empty() ? member.membership->store() : "job/" + job].push_back(&member);
  }
  if (by_world_size.size() > 1) {
    return NewDisagreement(Cause::kWorldSizeDiffers, kind::kRendezvous, by_world_size, 0);
  }
  const auto port = [](const Member& m) { return StorePort(m.membership->store()); };
  // Different names for one host are no fault, so long as a rank is missing to explain the wait.
  const bool one_port =
      port(members.front()) != 0 &&
      std::ranges::count(members, port(members.front()), port) == std::ssize(members);
  if (by_store.size() > 1 && (!one_port || training.MissingRanks().empty())) {
    return NewDisagreement(Cause::kAddressDiffers, kind::kRendezvous, by_store, 0);
  }
  if (members.back().rank >= training.world_size) {
    return NewFault(Cause::kRankOutOfRange, {members.back().rank});
  }
  if (std::ranges::all_of(members, FoundOldFile)) return NewFault(Cause::kStaleStore);
  return std::nullopt;
}

bool IsOnOneHost(const Training& training) {
  const std::string& store = training.members.front().membership->store();
  const bool is_local = StorePort(store) == 0 ? StoreJob(store).empty() : IsLoopbackStore(store);
  return (is_local && !training.SpansHosts()) || training.launch_size >= training.world_size;
}

Finding FindAbsence(const Training& training) {
  const std::vector<int> missing = training.MissingRanks();
  if (missing.empty()) {
    if (HasOldTorchrunStore(training)) return NewFault(Cause::kStaleTorchrunStore);
    const bool at_coordinator = !StoreJob(training.members.front().membership->store()).empty();
    return NewFault(at_coordinator ? Cause::kCannotConnectAtCoordinator : Cause::kCannotConnect);
  }
  const bool none_started = training.missing_processes.empty();
  Finding finding = NewFault(Cause::kRankAbsent, missing);
  if (none_started && !IsOnOneHost(training)) {
    finding = NewFault(Cause::kUnwatchedRankAbsent);
  } else if (none_started && training.launch_size > 0 &&
             training.launch_size < training.world_size) {
    finding.cause = Cause::kTooFewRanksStarted;
  }
  finding.others = missing;
  for (const Member& member : training.missing_processes) {
    const bool idle = member.activity().idle_seconds() > 2 * kTimings.settled_wait.seconds;
    finding.suspects.push_back({.member = &member, .idle = idle});
  }
  return finding;
}

bool MayBeSettingUpNccl(const Training& training) {
  return training.members.front().membership->connects_on_device() &&
         training.MissingRanks().empty();
}

bool HasWaitedLongEnough(const Waiters& waiters, const Snapshot& snapshot) {
  const Training& training = snapshot.training;
  const Options& options = snapshot.options;
  const auto is_busy = [&](const Member& member) {
    return member.alive() && member.activity().idle_seconds() < options.stall_after - 1;
  };
  const bool may_still_come = training.missing_processes.empty()
                                  ? !IsOnOneHost(training) && !training.MissingRanks().empty()
                                  : std::ranges::all_of(training.missing_processes, is_busy);
  const double threshold =
      may_still_come || MayBeSettingUpNccl(training) ? options.busy_after : options.stall_after;
  const Member* awaited =
      training.missing_processes.empty() ? nullptr : &training.missing_processes.front();
  const auto is_overlong = [&](const Waiter* w) {
    return IsOverlong(*w, threshold, awaited, options);
  };
  // Once all are there, it is the time since the last arrival that counts.
  return training.MissingRanks().empty() ? std::ranges::all_of(waiters, is_overlong)
                                         : std::ranges::any_of(waiters, is_overlong);
}

bool FailedToJoin(const Failure& failure) {
  const v1::Phase phase = failure.member->membership->phase();
  return phase == v1::PHASE_JOIN_FAILED ||
         (phase == v1::PHASE_JOINING && IsAbort(failure.member->process->exit().signal()));
}

// `failure` is the training's first. It is left to the other rules unless the start explains it.
std::optional<Finding> ExplainFailure(const Failure& failure, const Training& training) {
  const bool joining = FailedToJoin(failure);
  if (failure.Is(signatures::Cause::kPortInUse) || !(joining || failure.victim))
    return std::nullopt;
  std::optional<Finding> finding = FindWrongSetting(training);
  if (!finding && failure.Is(signatures::Cause::kRendezvousTimeout))
    finding = FindAbsence(training);
  if (!finding && joining && failure.Is(signatures::Cause::kConnectFailed) &&
      HasOldTorchrunStore(training)) {
    finding = NewFault(Cause::kStaleTorchrunStore);
  }
  if (finding) RestOn(failure, *finding);
  return finding;
}

}  // namespace

std::optional<Finding> FindRendezvousFault(const Snapshot& snapshot) {
  const Training& training = snapshot.training;
  const auto is_unjoined = [](const Member& member) {
    const v1::Phase phase = member.membership->phase();
    return phase == v1::PHASE_JOINING || phase == v1::PHASE_JOIN_FAILED;
  };
  std::optional<Finding> finding = FindDuplicates(training);
  if (!finding && std::ranges::none_of(training.members, is_unjoined)) return std::nullopt;

  const Waiters waiters =
      snapshot.waits.Select([](const Waiter& w) { return w.wait->kind() == v1::WAIT_KIND_JOIN; });
  const bool crashed = std::ranges::count(snapshot.failures, false, &Failure::victim) > 0;
  if (!finding && !crashed && (!snapshot.failures.empty() || !waiters.empty())) {
    finding = FindLostChild(training);
  }
  if (!finding && !snapshot.failures.empty())
    finding = ExplainFailure(snapshot.failures.front(), training);
  if (finding) {
    finding->fatal = true;
    finding->proven_dead = !AnyTimesOut(waiters);
    return finding;
  }

  const bool frozen = std::ranges::any_of(training.members, &Member::frozen);
  if (waiters.empty() || frozen || crashed || !HasWaitedLongEnough(waiters, snapshot))
    return std::nullopt;
  finding = FindWrongSetting(training);
  if (!finding) finding = FindAbsence(training);
  if (finding->cause == Cause::kCannotConnect && MayBeSettingUpNccl(training))
    finding->cause = Cause::kCannotConnectOnDevice;
  RestOn(waiters, *finding);
  return finding;
}

}  // namespace hangdog::diagnosis
