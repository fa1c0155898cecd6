#include "server/coordinator/incident_state.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <initializer_list>
#include <set>
#include <vector>

namespace hangdog::coordinator {
namespace {

using enum IncidentEvent;
using enum IncidentState;

// The states of one training's incidents.
using States = std::multiset<IncidentState>;

constexpr IncidentEvent kEvents[] = {
    kNoFinding,           kNoCorruption, kWarningConfirmed, kFatalConfirmed,
    kCorruptionConfirmed, kKnownFault,   kSubjectChanged,   kWaitsCleared,
    kWarningExpired,      kProof,        kMovedOn};

States After(States states, std::initializer_list<IncidentEvent> events) {
  for (const IncidentEvent event : events) {
    States next;
    for (const IncidentState state : states) next.insert(NextState(state, event));
    next.erase(kClosed);
    states = next;
  }
  return states;
}

TEST(IncidentStateTest, AFindingThatDoesNotHoldIsDropped) {
  EXPECT_EQ(After({kPending, kPendingCorruption}, {kNoFinding}), States{kPendingCorruption});
  EXPECT_EQ(After({kPending, kPendingCorruption}, {kNoCorruption}), States{kPending});
}

TEST(IncidentStateTest, AWarningClearsExpiresOrIsReplaced) {
  EXPECT_EQ(After({kPending}, {kWarningConfirmed, kNoFinding}), States{kWarning});
  EXPECT_EQ(After({kWarning}, {kWaitsCleared}), States{});
  EXPECT_EQ(After({kWarning}, {kWarningExpired}), States{});
  EXPECT_EQ(After({kWarning, kPending}, {kWarningConfirmed}), States{kWarning});
  EXPECT_EQ(After({kWarning, kSuspended, kPending}, {kFatalConfirmed}), States{kFatal});
}

TEST(IncidentStateTest, AHangIsSetAsideWhileAHostIsLost) {
  EXPECT_EQ(After({kWarning, kPending}, {kSubjectChanged, kWarningConfirmed}),
            (States{kWarning, kSuspended}));
  EXPECT_EQ(After({kWarning, kSuspended}, {kWaitsCleared}), States{kWarning});
  EXPECT_EQ(After({kSuspended}, {kSubjectChanged}), States{kWarning});
}

TEST(IncidentStateTest, AVerdictCanBeProvenOutlivedAndProvenAgain) {
  EXPECT_EQ(After({kPending}, {kFatalConfirmed, kProof, kNoFinding}), States{kProvenDead});
  EXPECT_EQ(After({kFatal}, {kMovedOn}), States{kRecovered});
  EXPECT_EQ(After({kProvenDead}, {kMovedOn}), States{kRecovered});
  EXPECT_EQ(After({kRecovered}, {kProof}), States{kProvenDead});
}

TEST(IncidentStateTest, AnotherFaultReplacesAVerdict) {
  for (const IncidentState verdict : {kFatal, kRecovered}) {
    EXPECT_EQ(After({verdict, kPending}, {kFatalConfirmed}), States{kFatal});
    EXPECT_EQ(After({verdict, kWarning, kPending}, {kKnownFault}), (States{kFatal, kWarning}));
  }
}

TEST(IncidentStateTest, CorruptionIsFinal) {
  EXPECT_EQ(NextState(kPendingCorruption, kCorruptionConfirmed), kCorruption);
  for (const IncidentEvent event : kEvents) EXPECT_EQ(NextState(kCorruption, event), kCorruption);
}

// Walks all that a training can reach, with the events in any order.
TEST(IncidentStateTest, NoStateIsHeldTwiceAndOnlyProofAllowsAnEnding) {
  std::set<States> seen;
  std::set<IncidentState> reached;
  for (std::vector<States> queue(1); !queue.empty();) {
    const States states = queue.back();
    queue.pop_back();
    if (!seen.insert(states).second) continue;
    reached.insert(states.begin(), states.end());
    ASSERT_EQ(std::ranges::adjacent_find(states), states.end());
    ASSERT_LE(std::ranges::count_if(states, IsVerdict), 1);

    // TrainingWatch follows no finding in a dead training, and reports corruption once.
    const bool is_dead = states.contains(kProvenDead);
    for (const IncidentState initial : {kPending, kPendingCorruption}) {
      if (is_dead || states.contains(initial)) continue;
      if (initial == kPendingCorruption && states.contains(kCorruption)) continue;
      queue.emplace_back(states).insert(initial);
    }
    for (const IncidentEvent event : kEvents) {
      // Only a finding that has been reported counts as proof.
      if (event == kProof && states.contains(kPending)) continue;
      queue.push_back(After(states, {event}));
      EXPECT_TRUE(is_dead || event == kProof || !queue.back().contains(kProvenDead));
    }
  }
  EXPECT_EQ(reached.size(), static_cast<size_t>(kClosed));
}

}  // namespace
}  // namespace hangdog::coordinator
