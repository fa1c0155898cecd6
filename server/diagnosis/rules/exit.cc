// A rank exited, or left its group, with no error of its own while others needed it.
#include <algorithm>
#include <limits>
#include <set>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "common/text/words.h"
#include "server/diagnosis/rules/rules.h"
#include "server/wording/wording.h"

namespace hangdog::diagnosis {
namespace {

using membership::Member;

constexpr double kDrainSeconds = 3;

bool WasLeaving(const Member& member) {
  return member.membership->broken_wait().kind() == v1::WAIT_KIND_DESTROY;
}

// Whether `peer` made the call that `waiter` is in, and exited before its part was done.
bool Abandoned(const Member& peer, const Waiter& waiter) {
  const v1::Call& call = waiter.wait->call();
  const v1::Group* group = waiter.group == nullptr ? nullptr : FindGroup(peer, *waiter.group);
  if (peer.alive() || group == nullptr) return false;
  if (IsMessage(call)) return call.has_peer();
  const auto theirs = std::ranges::find(group->calls(), call.number(), &v1::Call::number);
  return theirs != group->calls().end() && theirs->state() == v1::CALL_STATE_PENDING;
}

// Whether the call must still hold the stream up, if a peer never queued it.
bool HoldsStream(const v1::Call& call) {
  // A small broadcast or send can complete alone, unseen.
  return call.state() == v1::CALL_STATE_PENDING ||
         (call.state() != v1::CALL_STATE_DONE && !call.has_peer());
}

bool MayBeVictim(const Waiter& waiter) {
  if (waiter.on_stream && !HoldsStream(waiter.wait->call())) return false;
  // A stream's wait counts too, since this rests only on what the leaver never queued.
  const bool on_device = waiter.group != nullptr && waiter.group->on_device();
  const bool settled = on_device ? waiter.seconds() >= kDrainSeconds
                                 : waiter.seconds() >= kSettledSeconds && !waiter.guessed;
  if (!settled || HasShortTimeout(*waiter.wait)) return false;
  if (!waiter.hold->needs().empty() || !waiter.hold->unseen().empty()) return true;
  // All have made the call, and what a leaver sent last may still be on its way.
  return !waiter.on_stream && !waiter.member->activity().partly_measured() &&
         std::min(waiter.seconds(), waiter.member->activity().network_idle_seconds()) >=
             kDrainSeconds;
}

// Who has left by choice, and who has missed them.
class Inquiry {
 public:
  explicit Inquiry(const Look& look) : look_(look) {
    for (const Failure& failure : look.failures) failures_[failure.member] = &failure;
    AskThoseWhoWait();
    AskThoseCutShort();
    if (victims_.empty()) AskTheLauncher();
  }

  const std::set<const Member*>& leavers() const { return leavers_; }
  const std::vector<Waiter>& victims() const { return victims_; }

 private:
  bool LeftByChoice(const Member& member) const {
    const v1::Process& process = *member.process;
    // Its peers can fail, and its launcher end it for that, before it is out of the call to leave.
    const bool left_first = process.has_dismissed_seconds_ago() &&
                            (WasLeaving(member) || member.membership->left_seconds_ago() >
                                                       process.dismissed_seconds_ago());
    if (!member.gone() || (member.current() && WasDismissed(process) && !left_first)) return false;
    return !failures_.contains(&member) &&
           member.membership->broken_wait().call().state() != v1::CALL_STATE_FAILED;
  }

  // Notes those of `ranks` that have left by choice, and returns whether there are any. With
  // `abandoned`, only those that did so in the middle of its call.
  bool NoteLeavers(const std::vector<int>& ranks, const Waiter* abandoned = nullptr) {
    bool any = false;
    for (const int rank : ranks) {
      const Member* peer = look_.training.Find(rank);
      if (peer == nullptr || !LeftByChoice(*peer)) continue;
      if (abandoned != nullptr && !Abandoned(*peer, *abandoned)) continue;
      leavers_.insert(peer);
      any = true;
    }
    return any;
  }

  bool NoteLeaversNeededBy(const Waiter& waiter) {
    const Hold& hold = *waiter.hold;
    if (hold.needs().empty() && hold.unseen().empty()) return NoteLeavers(hold.party(), &waiter);
    const auto is_gone = [&](int rank) { return look_.training.Find(rank)->gone(); };
    const bool another_may_send =
        IsMessage(waiter.wait->call()) &&
        (!hold.unseen().empty() || !std::ranges::all_of(hold.needs(), is_gone));
    return !another_may_send && NoteLeavers(hold.needs());
  }

  void AskThoseWhoWait() {
    Memo<Hold, bool> misses_some;
    for (const Waiter& waiter : look_.waits.waiters()) {
      if (MayBeVictim(waiter) &&
          misses_some.Of(*waiter.hold, [&] { return NoteLeaversNeededBy(waiter); })) {
        victims_.push_back(waiter);
      }
    }
  }

  // Those that died in a wait, if the loss of a peer can have been the reason.
  void AskThoseCutShort() {
    Memo<Hold, bool> misses_some;
    for (const Member& member : look_.training.members) {
      const auto failure = failures_.find(&member);
      if (failure == failures_.end() || !failure->second->victim ||
          !member.membership->has_broken_wait()) {
        continue;
      }
      const Waiter victim = look_.waits.Analyze(member, member.membership->broken_wait());
      const Hold& hold = *victim.hold;
      // A peer may have made its call and left before that was done.
      const std::vector<int>& peers = hold.needs().empty() ? hold.party() : hold.needs();
      if (misses_some.Of(hold, [&] { return NoteLeavers(peers); })) victims_.push_back(victim);
    }
  }

  // torch's launchers end the other ranks at once, before any can come to miss one that has failed.
  void AskTheLauncher() {
    const std::vector<const Member*> everyone = look_.training.Everyone();
    double last_dismissal = std::numeric_limits<double>::infinity();
    for (const Member* member : everyone) {
      const v1::Process& process = *member->process;
      if (!process.has_dismissed_seconds_ago() || !WasDismissed(process)) continue;
      last_dismissal = std::min(last_dismissal, process.dismissed_seconds_ago());
    }
    for (const Member* member : everyone) {
      if (member->process->exit().code() != 0 && LeftByChoice(*member) &&
          last_dismissal <= SecondsSinceEnd(*member->process)) {
        leavers_.insert(member);
      }
    }
  }

  const Look& look_;
  absl::flat_hash_map<const Member*, const Failure*> failures_;
  std::set<const Member*> leavers_;
  std::vector<Waiter> victims_;
};

RankRow LeaverRow(const Member& member) {
  const v1::Process& process = *member.process;
  const v1::Frame& exit_site = process.ending().site();
  if (member.membership->phase() == v1::PHASE_LEFT && exit_site.file().empty()) {
    return {member.rank, "called destroy_process_group", member.membership->left_at()};
  }
  const v1::Frame& last_call = member.membership->broken_wait().site();
  if (WasLeaving(member)) return {member.rank, "called destroy_process_group", last_call};
  const bool has_code = process.exit().has_code() || process.ending().has_exit_code();
  const int code = process.exit().has_code() ? process.exit().code() : process.ending().exit_code();
  const std::string what =
      has_code ? absl::StrCat("exited with status ", code) : "exited, or was killed";
  if (!exit_site.file().empty()) return {member.rank, what, exit_site};
  const v1::Frame& seen = process.last_seen().file().empty() ? last_call : process.last_seen();
  return {member.rank, what, seen, seen.file().empty() ? "" : "last seen here"};
}

Finding Describe(const std::vector<const Member*>& leavers, const std::vector<Waiter>& victims) {
  std::vector<int> ranks;
  std::vector<const Waiter*> waiters;
  for (const Waiter& victim : victims) {
    ranks.push_back(victim.member->rank);
    waiters.push_back(&victim);
  }
  const Member& first = *leavers.front();
  const bool exited = !first.alive() || first.process->has_ending() || !first.arrived();
  Finding finding =
      NewFinding(kind::kRankExited, severity::kFatal,
                 absl::StrCat(NamesOf(leavers), exited ? " exited" : " left the process group",
                              victims.empty()
                                  ? " with an error status, and the launcher ended the others"
                                  : absl::StrCat(" without making the ", WaitText(*victims[0].wait),
                                                 " call that ", RanksText(ranks), " waited in")),
                 RankList(leavers));
  std::vector<RankRow> rows;
  rows.reserve(leavers.size());
  for (const Member* leaver : leavers) rows.push_back(LeaverRow(*leaver));
  AddRows(rows, finding.incident);
  AddHiddenExceptions(first, finding.incident);
  AddWaiterRows(waiters, finding.incident);
  finding.incident.add_advice(
      victims.empty()
          ? "Its own output should say why it gave up."
          : "All ranks must stop together. Broadcast a decision to stop early, and give every rank "
            "the same number of batches: with one fewer, a rank finishes first.");
  finding.fault = FaultOf(first);
  finding.hopeless = true;
  return finding;
}

}  // namespace

std::optional<Finding> FindExit(const Look& look) {
  const Inquiry inquiry(look);
  const std::set<const Member*>& leavers = inquiry.leavers();
  const std::vector<Waiter>& victims = inquiry.victims();
  if (leavers.empty()) return std::nullopt;

  Finding finding = Describe({leavers.begin(), leavers.end()}, victims);
  for (const Waiter& victim : victims)
    finding.seconds = std::max(finding.seconds, victim.seconds());
  // A rank that leaves its group on the way out of an exception has yet to show that exception.
  finding.settling = std::ranges::any_of(leavers, [](const Member* leaver) {
    return leaver->alive() && !leaver->process->has_ending() &&
           leaver->membership->left_seconds_ago() < 2 * kSettledSeconds;
  });
  return finding;
}

}  // namespace hangdog::diagnosis
