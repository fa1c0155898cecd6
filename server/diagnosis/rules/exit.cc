// A rank exited, or left its group, with no error of its own while others needed it.
#include <limits>
#include <set>

#include "absl/container/flat_hash_map.h"
#include "server/diagnosis/rules/rules.h"

namespace hangdog::diagnosis {
namespace {

// Whether `peer` made the call that `waiter` is in, and exited before its part was done.
bool Abandoned(const Member& peer, const Waiter& waiter) {
  const v1::Call& call = waiter.wait->call();
  const v1::Group* group = waiter.group == nullptr ? nullptr : FindGroup(peer, *waiter.group);
  if (peer.alive() || group == nullptr) return false;
  if (IsMessage(call)) return call.has_peer();
  const auto theirs = std::ranges::find(group->calls(), call.number(), &v1::Call::number);
  return theirs != group->calls().end() && theirs->state() == v1::CALL_STATE_PENDING;
}

bool MayBeVictim(const Waiter& waiter) {
  if (waiter.seconds() < kTimings.settled_wait.seconds || waiter.guessed ||
      HasShortTimeout(*waiter.wait)) {
    return false;
  }
  if (!waiter.dependency->needs().empty() || !waiter.dependency->unseen().empty()) return true;
  // All have made the call, and what a leaver sent last may still be on its way.
  return !waiter.member->activity().partly_measured() &&
         std::min(waiter.seconds(), waiter.member->activity().network_idle_seconds()) >=
             kTimings.device_drain.seconds;
}

// On gloo that closes its sockets, and its peers fail. On NCCL nothing tells them, and to destroy a
// group can itself wait for them.
bool HasDestroyed(const Member& peer, const v1::Group& group) {
  const v1::Group* theirs = FindGroup(peer, group);
  const auto is_leaving = [](const v1::Wait& wait) {
    return wait.destroys_all() && wait.seconds() >= kTimings.settled_wait.seconds;
  };
  return !peer.gone() && ((theirs != nullptr && theirs->destroyed()) ||
                          std::ranges::any_of(peer.membership->waits(), is_leaving));
}

// Finds the ranks that have left by choice, and the waits that needed them.
class DepartureFinder {
 public:
  explicit DepartureFinder(const Snapshot& snapshot) : snapshot_(snapshot) {
    for (const Failure& failure : snapshot.failures) failures_[failure.member] = &failure;
    CheckWaits();
    CheckBrokenWaits();
    if (snapshot.recoverable == nullptr) CheckDeviceWaits(Certainty::kProof);
    if (victims_.empty()) CheckLauncher();
    proven_ = !leavers_.empty();
    if (!proven_) CheckDeviceWaits(Certainty::kSuspicion);
  }

  Members leavers() const { return {leavers_.begin(), leavers_.end()}; }
  const Waiters& victims() const { return victims_; }
  bool proven() const { return proven_; }

 private:
  bool LeftByChoice(const Member& member) const {
    const v1::Process& process = *member.process;
    // Its peers can fail, and its launcher end it for that, before it is out of the call to leave.
    const bool left_first =
        process.has_told_to_end_seconds_ago() &&
        (member.membership->broken_wait().kind() == v1::WAIT_KIND_DESTROY ||
         member.membership->left_seconds_ago() > process.told_to_end_seconds_ago());
    if (!member.gone() || (member.current() && WasToldToEnd(process) && !left_first)) return false;
    return !failures_.contains(&member) &&
           member.membership->broken_wait().call().state() != v1::CALL_STATE_FAILED;
  }

  // Notes those of `ranks` that have left by choice, and returns whether there are any. With
  // `abandoned`, only those that did so in the middle of its call.
  bool NoteLeavers(const std::vector<int>& ranks, const Waiter* abandoned = nullptr) {
    bool any = false;
    for (const int rank : ranks) {
      const Member* peer = snapshot_.training.Find(rank);
      if (peer == nullptr || !LeftByChoice(*peer)) continue;
      if (abandoned != nullptr && !Abandoned(*peer, *abandoned)) continue;
      leavers_.insert(peer);
      any = true;
    }
    return any;
  }

  bool NoteLeaversNeededBy(const Waiter& waiter) {
    const Dependency& dependency = *waiter.dependency;
    if (dependency.needs().empty() && dependency.unseen().empty())
      return NoteLeavers(dependency.participants(), &waiter);
    const auto is_gone = [&](int rank) { return snapshot_.training.Find(rank)->gone(); };
    const bool another_may_send =
        IsMessage(waiter.wait->call()) &&
        (!dependency.unseen().empty() || !std::ranges::all_of(dependency.needs(), is_gone));
    return !another_may_send && NoteLeavers(dependency.needs());
  }

  void CheckWaits() {
    Memo<Dependency, bool> needs_leaver;
    victims_ = snapshot_.waits.Select([&](const Waiter& waiter) {
      return !waiter.dependency->on_device() && MayBeVictim(waiter) &&
             needs_leaver.Of(*waiter.dependency, [&] { return NoteLeaversNeededBy(waiter); });
    });
  }

  // It is proof only if the call cannot complete without the leaver, who never queued it.
  bool NoteLeaversNeededOnDevice(const Waiter& waiter, Certainty certainty) {
    const Dependency& dependency = *waiter.dependency;
    bool any = false;
    for (const int rank :
         certainty == Certainty::kProof ? dependency.required() : dependency.needs()) {
      const Member& peer = *snapshot_.training.Find(rank);
      if (!LeftByChoice(peer) && !HasDestroyed(peer, *waiter.group)) continue;
      if (&peer == waiter.member || dependency.HasArrived(peer) != false) continue;
      leavers_.insert(&peer);
      any = true;
    }
    return any;
  }

  void CheckDeviceWaits(Certainty certainty) {
    const auto has_lasted = [&](const Waiter& waiter) {
      if (waiter.wait->call().state() == v1::CALL_STATE_DONE) return false;
      if (certainty == Certainty::kProof) return waiter.seconds() >= kTimings.device_drain.seconds;
      // A small broadcast or send can complete alone, unseen.
      const bool holds_up = waiter.wait->call().state() == v1::CALL_STATE_PENDING ||
                            !waiter.wait->call().has_peer() ||
                            waiter.wait->call().operation() == v1::OPERATION_RECV;
      return !waiter.hidden && holds_up && AnyHasStalled({&waiter}, snapshot_.options);
    };
    Memo<Dependency, bool> needs_leaver;
    Waiters victims;
    for (const Waiter& waiter : snapshot_.waits.all_waiters()) {
      if (!waiter.dependency->on_device() || !has_lasted(waiter)) continue;
      if (needs_leaver.Of(*waiter.dependency,
                          [&] { return NoteLeaversNeededOnDevice(waiter, certainty); })) {
        victims.push_back(&waiter);
      }
    }
    std::ranges::copy(FirstOnStreams(victims), std::back_inserter(victims_));
  }

  // Those that died in a wait, if the loss of a peer can have been the reason.
  void CheckBrokenWaits() {
    Memo<Dependency, bool> needs_leaver;
    for (const Member& member : snapshot_.training.members) {
      const auto failure = failures_.find(&member);
      if (failure == failures_.end() || !failure->second->victim ||
          !member.membership->has_broken_wait()) {
        continue;
      }
      const Waiter& victim = snapshot_.waits.AnalyzeBrokenWait(member, *failure->second->wait);
      const Dependency& dependency = *victim.dependency;
      // A peer may have made its call and left before that was done.
      const std::vector<int>& peers =
          dependency.needs().empty() ? dependency.participants() : dependency.needs();
      if (needs_leaver.Of(dependency, [&] { return NoteLeavers(peers); }))
        victims_.push_back(&victim);
    }
  }

  // torch's launchers end the other ranks at once, before any can come to wait for one that has
  // failed.
  void CheckLauncher() {
    const Members everyone = snapshot_.training.Everyone();
    double last_told_to_end = std::numeric_limits<double>::infinity();
    for (const Member* member : everyone) {
      const v1::Process& process = *member->process;
      if (!process.has_told_to_end_seconds_ago() || !WasToldToEnd(process)) continue;
      last_told_to_end = std::min(last_told_to_end, process.told_to_end_seconds_ago());
    }
    for (const Member* member : everyone) {
      if (member->process->exit().code() != 0 && LeftByChoice(*member) &&
          last_told_to_end <= SecondsSinceEnd(*member->process)) {
        leavers_.insert(member);
      }
    }
  }

  const Snapshot& snapshot_;
  absl::flat_hash_map<const Member*, const Failure*> failures_;
  std::set<const Member*> leavers_;
  Waiters victims_;
  bool proven_ = false;
};

}  // namespace

std::optional<Finding> FindExit(const Snapshot& snapshot) {
  const DepartureFinder finder(snapshot);
  const Members leavers = finder.leavers();
  if (leavers.empty()) return std::nullopt;

  Finding finding =
      NewFinding(finder.victims().empty() ? Cause::kExitedWithError : Cause::kExitedEarly,
                 kind::kRankExited, leavers);
  finding.waiters = finder.victims();
  if (!finder.proven()) {
    RestOn(finding.waiters, finding);
    return finding;
  }
  finding.fault = FaultOf(*leavers.front());
  finding.fatal = finding.proven_dead = true;
  // A rank that leaves its group on the way out of an exception has yet to show that exception.
  finding.provisional = std::ranges::any_of(leavers, [](const Member* leaver) {
    return leaver->alive() && leaver->gone() && !leaver->process->has_ending() &&
           leaver->membership->left_seconds_ago() < 2 * kTimings.settled_wait.seconds;
  });
  return finding;
}

}  // namespace hangdog::diagnosis
