// Who waits for whom.
#ifndef HANGDOG_SERVER_DIAGNOSIS_ANALYSIS_WAITS_H_
#define HANGDOG_SERVER_DIAGNOSIS_ANALYSIS_WAITS_H_

#include <algorithm>
#include <compare>
#include <deque>
#include <limits>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "common/base/timings.h"
#include "server/diagnosis/analysis/dependency.h"

namespace hangdog::diagnosis {

// In seconds; infinity means never.
struct Options {
  double stall_after = kTimings.stall_after.seconds;
  double busy_after = kTimings.busy_after.seconds;
  double abort_after = std::numeric_limits<double>::infinity();
  bool observe_only = false;
  // 0 if the user has not said.
  int gpus_per_rank = 0;
  // The job has been restarted, and is much later to make steps than it was before.
  bool steps_overdue = false;
  // The job has only been sampled, so its earlier calls and its steps are unknown.
  bool sampled = false;
  // How long a wait at a site is known to be harmless, by SiteKey.
  std::map<std::string, double> allowances;
  // From Finding.fault to the number of the fatal incident that has reported it.
  std::map<std::string, int> reported_faults;

  // No threshold is longer than --abort-after.
  double Capped(double threshold) const { return std::min(threshold, abort_after); }
};

// One wait of one thread, which no later wait is equal to.
struct WaitKey {
  membership::ProcessKey process;
  int membership = 0;
  // Wait.id; 0 for the wait of a finished process to exit.
  int64_t id = 0;

  std::strong_ordering operator<=>(const WaitKey&) const = default;

  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const WaitKey& key) {
    return Hash::combine(std::move(hash), key.process, key.membership, key.id);
  }
};

// A thread in a wait, and what would end it.
struct Waiter {
  const Member* member = nullptr;
  const v1::Wait* wait = nullptr;
  // The member's side of the group that it waits in; null outside a call.
  const v1::Group* group = nullptr;
  const Dependency* dependency = nullptr;
  // The wait may be for something else.
  bool guessed = false;
  // It is a GPU's stream that waits, and the thread probably for that.
  bool on_stream = false;
  // It holds nothing up, as far as can be seen, or only queues behind another of the member's.
  bool hidden = false;

  double seconds() const { return wait->seconds(); }
  WaitKey key() const { return {member->key(), member->membership->number(), wait->id()}; }
};

using Members = std::vector<const Member*>;
using Waiters = std::vector<const Waiter*>;

// For what many ranks ask about a thing that they share, such as a Dependency or a RankList. To
// work it out for each would take time by the square of their number.
template <typename Shared, typename Value>
class Memo {
 public:
  // Calls `compute` only the first time for each `shared`.
  template <typename Function>
  const Value& Of(const Shared& shared, Function compute) {
    const auto known = values_.find(&shared);
    return known != values_.end() ? known->second
                                  : values_.emplace(&shared, compute()).first->second;
  }

 private:
  std::map<const Shared*, Value> values_;
};

// The waits of the members that run. A frozen rank waits for nobody.
class WaitGraph {
 public:
  explicit WaitGraph(const Training& training);
  // The waiters point into it.
  WaitGraph(const WaitGraph&) = delete;
  WaitGraph& operator=(const WaitGraph&) = delete;

  // By rank.
  const std::vector<Waiter>& waiters() const { return waiters_; }
  std::span<const Waiter> WaitersOf(int rank) const;
  // The same with the hidden ones, on which a proof may yet rest.
  const std::vector<Waiter>& all_waiters() const { return all_waiters_; }
  std::span<const Waiter> AllWaitersOf(int rank) const;

  template <typename Predicate>
  Waiters Select(Predicate predicate) const {
    Waiters selected;
    for (const Waiter& waiter : waiters_) {
      if (predicate(waiter)) selected.push_back(&waiter);
    }
    return selected;
  }

  // For any wait of the training's.
  Waiter Analyze(const Member& member, const v1::Wait& wait) const;
  // For the wait in which the member failed or died. It lasts as long as the graph.
  const Waiter& AnalyzeBrokenWait(const Member& member, const v1::Wait& wait) const {
    return broken_.emplace_back(Analyze(member, wait));
  }
  // The call on a GPU that holds the member up, or did as it ended: the first that lacks a rank,
  // or else the first that is pending. Null if there is none.
  const v1::Wait* HeldUpOnDevice(const Member& member) const;

 private:
  const RankList& ParticipantsOf(const v1::Wait& wait, const v1::Group* group,
                                 const v1::Call* call) const;
  // All are marked as guessed. A rank on NCCL waits in no call: it queues one, runs ahead, and
  // spins somewhere else, so only its streams' progress shows the wait.
  std::vector<Waiter> StreamWaitersOf(const Member& member) const;
  bool IsHeldUp(const Waiter& waiter) const;
  bool IsHeldUpOnAll(const Waiter& waiter) const;

  const Training& training_;
  mutable RankLists rank_lists_;
  mutable std::deque<Dependency> dependencies_;
  mutable absl::flat_hash_map<Dependency::Key, const Dependency*> shared_dependencies_;
  mutable Memo<Dependency, bool> unfinished_on_all_;
  mutable std::deque<Waiter> broken_;
  std::vector<Waiter> all_waiters_;
  std::vector<Waiter> waiters_;
};

// Whether `peer` has queued the call that `waiter` is in, though its GPU may not have reached it.
bool HasQueued(const Member& peer, const Waiter& waiter);

// Whether a stream's wait can begin only once `earlier`, of the same member, has ended.
bool Follows(const v1::Wait& wait, const Waiter& earlier);
// Leaves out the calls that are only queued behind another of them. They must be by rank.
Waiters FirstOnStreams(const Waiters& waiters);

// In order, with no repeats, and without the members that have no rank.
std::vector<int> RanksOf(const Members& members);
std::vector<int> RanksOf(const Waiters& waiters);

// "train.py:88"
std::string SiteKey(const v1::Frame& site);
// Whether the calls come from the same line, and from the same part of torch under it.
bool SameSite(const v1::Call& a, const v1::Call& b);

// The innermost frame of the user's; empty if there is none.
const v1::Frame& UserFrame(const google::protobuf::RepeatedPtrField<v1::Frame>& frames);

// The member's latest group of that name; null if it has none.
const v1::Group* GroupNamed(const Member& member, const std::string& name);

// Whether the wait is for a call on a GPU.
bool IsOnDevice(const Member& member, const v1::Wait& wait);

// The threads of `peer` that might make the call that `waiter` needs. Empty if that is unknown.
std::vector<int32_t> ThreadsFor(const Waiter& waiter, const Member& peer);

// Whether the user gave the wait a timeout so short that it is left to fire.
bool HasShortTimeout(const v1::Wait& wait);

// A member that may yet get out of a hang on a GPU, and take the others with it; null if none may.
const Member* FindRecoverable(const Training& training);

// How long it is known to have done nothing. What cannot be measured may be work.
double ProvenIdleSeconds(const Member& member);

// Whether a thread of the member has settled in a wait.
bool IsBlocked(const Member& member);

// Takes the time that the process has declared with hangdog.expect off a wait. Negative while that
// time runs.
double LessExpected(double seconds, const v1::Process& process);

// How much of the wait is more than the user or its site has led us to expect. Negative if none is.
double UnexpectedSeconds(const Waiter& waiter, const Options& options);

// Whether `waiter` has waited for longer than `threshold` or --abort-after, and than the user or
// its site has led us to expect. `awaited` may be null.
bool IsOverlong(const Waiter& waiter, double threshold, const Member* awaited,
                const Options& options);

// Whether any of them has been given a timeout that is left to fire.
bool AnyTimesOut(const Waiters& waiters);
// Whether any of them is overlong by --stall-after.
bool AnyHasStalled(const Waiters& waiters, const Options& options);

}  // namespace hangdog::diagnosis

#endif  // HANGDOG_SERVER_DIAGNOSIS_ANALYSIS_WAITS_H_
