// When one rank came to the collectives of one group that it could not go on without, as a sample
// of bounded size. The coordinator compares the ranks' samples to find stragglers.
#ifndef HANGDOG_CLIENT_AGENT_EVENTS_ARRIVAL_LOG_H_
#define HANGDOG_CLIENT_AGENT_EVENTS_ARRIVAL_LOG_H_

#include <cstdint>
#include <deque>
#include <optional>

#include "absl/time/time.h"
#include "client/agent/events/call_record.h"

namespace hangdog::agent {

class ArrivalLog {
 public:
  // For each collective, in order.
  void NoteCall(const HangdogEvent& call, absl::Time time);
  // A thread has waited for this one. Of several that are under way, only the latest counts.
  void NoteWait(int64_t number, absl::Time began, absl::Time ended);
  // A GPU has run it.
  void NoteKernel(const HangdogEvent& call, absl::Time began, absl::Time ended);

  // Sets the group's arrivals, if there are any.
  void Summarize(absl::Time now, v1::Group& group) const;

 private:
  struct Arrival {
    int64_t number = 0;
    absl::Time time;
    absl::Duration waited;
    // Only if all members leave the call together, and that was seen.
    std::optional<absl::Duration> lasted;
    // How many there were before it, sampled or not.
    int64_t position = 0;
  };
  struct Latest {
    HangdogEvent call;
    absl::Time time;
  };

  void Add(Arrival arrival);
  bool IsPicked(int64_t number) const;
  bool IsStale(size_t at, absl::Time now) const;

  // Until it is known whether the rank waits for it.
  std::optional<Latest> latest_;
  std::deque<Arrival> sample_;
  int64_t count_ = 0;
  // About one call in two to this power is picked.
  int thinning_ = 0;
};

}  // namespace hangdog::agent

#endif  // HANGDOG_CLIENT_AGENT_EVENTS_ARRIVAL_LOG_H_
