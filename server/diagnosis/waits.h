// Who waits for whom.
#ifndef HANGDOG_SERVER_DIAGNOSIS_WAITS_H_
#define HANGDOG_SERVER_DIAGNOSIS_WAITS_H_

#include <span>
#include <vector>

#include "server/diagnosis/diagnose.h"
#include "server/job/training.h"

namespace hangdog::diagnosis {

// A wait that is shorter may be no more than the time that a call takes.
inline constexpr double kSettledSeconds = 0.7;
// Several looks with no sign of work.
inline constexpr double kQuietSeconds = 0.5;

// A thread in a wait, and what would end it.
struct Waiter {
  const job::Member* member = nullptr;
  const v1::Wait* wait = nullptr;
  // The member's side of the group that it waits in; null outside a call.
  const v1::Group* group = nullptr;
  // The other ranks that take part.
  std::vector<int> party;
  // Those of them that have not made the matching call.
  std::vector<int> needs;
  // Those of which that cannot be told.
  std::vector<int> unseen;
  // The wait may end before all of `needs` have made their calls.
  bool needs_only_some = false;
  // The wait may be for something else.
  bool guessed = false;
  // It is a GPU's stream that waits, and the thread probably for that.
  bool on_stream = false;

  double seconds() const { return wait->seconds(); }
  WaitKey key() const { return KeyOf(*member, *wait); }
};

Waiter Analyze(const job::Training& training, const job::Member& member, const v1::Wait& wait);

// The waits of the members that run. A frozen rank waits for nobody.
class WaitGraph {
 public:
  explicit WaitGraph(const job::Training& training);

  // By rank.
  const std::vector<Waiter>& waiters() const { return waiters_; }
  std::span<const Waiter> WaitersOf(int rank) const;

 private:
  std::vector<Waiter> waiters_;
};

// The threads of `peer` that might make the call that `waiter` needs. Empty if that is unknown.
std::vector<int32_t> ThreadsFor(const Waiter& waiter, const job::Member& peer);

// A send or a recv.
bool IsMessage(const v1::Call& call);

// Whether the user gave the wait a timeout so short that it is left to fire.
bool HasShortTimeout(const v1::Wait& wait);

// How long it is known to have done nothing. What cannot be measured may be work.
double ProvenIdleSeconds(const job::Member& member);

// Whether a thread of the member has come to rest in a wait.
bool IsBlocked(const job::Member& member);

// Whether `waiter` has waited for longer than `threshold`, and than the user or its site has led
// us to expect. `awaited` may be null.
bool IsOverlong(const Waiter& waiter, double threshold, const job::Member* awaited,
                const Options& options);

// Sets the finding's waits and its seconds.
void RestOn(std::span<const Waiter* const> waiters, Finding& finding);

}  // namespace hangdog::diagnosis

#endif  // HANGDOG_SERVER_DIAGNOSIS_WAITS_H_
