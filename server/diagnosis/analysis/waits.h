// Who waits for whom.
#ifndef HANGDOG_SERVER_DIAGNOSIS_ANALYSIS_WAITS_H_
#define HANGDOG_SERVER_DIAGNOSIS_ANALYSIS_WAITS_H_

#include <deque>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "server/diagnosis/analysis/finding.h"
#include "server/diagnosis/analysis/hold.h"
#include "server/diagnosis/analysis/memo.h"
#include "server/membership/training.h"

namespace hangdog::diagnosis {

// A wait that is shorter may be no more than the time that a call takes.
inline constexpr double kSettledSeconds = 0.7;
// Several looks with no sign of work.
inline constexpr double kQuietSeconds = 0.5;

// A thread in a wait, and what would end it.
struct Waiter {
  const membership::Member* member = nullptr;
  const v1::Wait* wait = nullptr;
  // The member's side of the group that it waits in; null outside a call.
  const v1::Group* group = nullptr;
  const Hold* hold = nullptr;
  // The wait may be for something else.
  bool guessed = false;
  // It is a GPU's stream that waits, and the thread probably for that.
  bool on_stream = false;

  double seconds() const { return wait->seconds(); }
  WaitKey key() const { return KeyOf(*member, *wait); }
};

// The waits of the members that run. A frozen rank waits for nobody.
class WaitGraph {
 public:
  explicit WaitGraph(const membership::Training& training);
  // The waiters point into it.
  WaitGraph(const WaitGraph&) = delete;
  WaitGraph& operator=(const WaitGraph&) = delete;

  // By rank.
  const std::vector<Waiter>& waiters() const { return waiters_; }
  std::span<const Waiter> WaitersOf(int rank) const;
  // A waiter's place in waiters().
  size_t PlaceOf(const Waiter& waiter) const { return &waiter - waiters_.data(); }

  // For any wait of the training's, such as one that has been cut short.
  Waiter Analyze(const membership::Member& member, const v1::Wait& wait) const;

 private:
  const Party& PartyOf(const v1::Wait& wait, const v1::Group* group, const v1::Call* call) const;

  const membership::Training& training_;
  mutable Parties parties_;
  mutable std::deque<Hold> holds_;
  mutable absl::flat_hash_map<Hold::Key, const Hold*> shared_holds_;
  std::vector<Waiter> waiters_;
};

// The member's latest group of that name; null if it has none.
const v1::Group* GroupNamed(const membership::Member& member, const std::string& name);

// The threads of `peer` that might make the call that `waiter` needs. Empty if that is unknown.
std::vector<int32_t> ThreadsFor(const Waiter& waiter, const membership::Member& peer);

// Whether the user gave the wait a timeout so short that it is left to fire.
bool HasShortTimeout(const v1::Wait& wait);

// How long it is known to have done nothing. What cannot be measured may be work.
double ProvenIdleSeconds(const membership::Member& member);

// Whether a thread of the member has come to rest in a wait.
bool IsBlocked(const membership::Member& member);

// Takes the time that the process has declared with hangdog.expect off a wait. Negative while that
// time runs.
double LessExpected(double seconds, const v1::Process& process);

// How much of the wait is more than the user or its site has led us to expect. Negative if none is.
double UnexpectedSeconds(const Waiter& waiter, const Options& options);

// Whether `waiter` has waited for longer than `threshold` or --abort-after, and than the user or
// its site has led us to expect. `awaited` may be null.
bool IsOverlong(const Waiter& waiter, double threshold, const membership::Member* awaited,
                const Options& options);

// Whether any of them has been given a timeout that is left to fire.
bool AnyTimesOut(std::span<const Waiter* const> waiters);
// Whether any of them is overlong by --stall-after.
bool AnyHasStalled(std::span<const Waiter* const> waiters, const Options& options);

// Sets the finding's waits and its seconds.
void RestOn(std::span<const Waiter* const> waiters, Finding& finding);

}  // namespace hangdog::diagnosis

#endif  // HANGDOG_SERVER_DIAGNOSIS_ANALYSIS_WAITS_H_
