// What keeps a wait from ending.
#ifndef HANGDOG_SERVER_DIAGNOSIS_ANALYSIS_HOLD_H_
#define HANGDOG_SERVER_DIAGNOSIS_ANALYSIS_HOLD_H_

#include <cstdint>
#include <optional>
#include <string_view>
#include <tuple>
#include <vector>

#include "server/diagnosis/analysis/parties.h"
#include "server/membership/training.h"

namespace hangdog::diagnosis {

// The ranks that wait in one collective share one. It asks the party only when it is asked itself,
// since hosts report at different moments, and so a healthy job shows waits in thousands of calls.
class Hold {
 public:
  // Equal for waits that ask the same of the same ranks.
  using Key = std::tuple<const Party*, std::string_view, int, int64_t, int, int, bool>;

  // `group` and `call` are null unless it is a call that `member` waits for.
  Hold(const membership::Training& training, const membership::Member& member, const v1::Wait& wait,
       const Party& party, const v1::Group* group, const v1::Call* call)
      : training_(&training),
        member_(&member),
        wait_(&wait),
        party_(&party),
        group_(group),
        call_(call) {}

  // Nothing if it is this member's alone.
  std::optional<Key> SharedKey() const;

  // The ranks that take part. Those that wait may be among them.
  const Party& party() const { return *party_; }
  // No other rank takes part.
  bool solitary() const;
  // Those that have not made the matching call.
  const std::vector<int>& needs() const { return Polled().needs; }
  // Those of which that cannot be told.
  const std::vector<int>& unseen() const { return Polled().unseen; }
  // The wait may end before all of `needs` have made their calls.
  bool needs_only_some() const { return Polled().needs_only_some; }

 private:
  struct Poll {
    std::vector<int> needs;
    std::vector<int> unseen;
    bool needs_only_some = false;
    // How many have made the call.
    int came = 0;
  };

  // Whether `peer` has made the matching call; nothing if that cannot be told.
  std::optional<bool> HasCome(const membership::Member& peer) const;
  const Poll& Polled() const;
  void NarrowToCall(Poll& poll) const;

  const membership::Training* training_;
  const membership::Member* member_;
  const v1::Wait* wait_;
  const Party* party_;
  const v1::Group* group_;
  const v1::Call* call_;
  mutable std::optional<Poll> poll_;
};

// A send or a recv.
bool IsMessage(const v1::Call& call);

}  // namespace hangdog::diagnosis

#endif  // HANGDOG_SERVER_DIAGNOSIS_ANALYSIS_HOLD_H_
