#include "client/agent/signal_tracker.h"

#include <gtest/gtest.h>

namespace hangdog::agent {
namespace {

absl::Time SignalTime(double seconds) { return absl::UnixEpoch() + absl::Seconds(seconds); }

TEST(SignalTrackerTest, OneThatIsDeliveredTwiceCountsOnce) {
  SignalTracker signals;
  signals.Note(SignalTime(0), SignalTime(0));
  signals.Note(SignalTime(0.01), SignalTime(0.01));
  EXPECT_FALSE(signals.WasJustRepeated(SignalTime(1)));
  EXPECT_TRUE(signals.ForbidsEnding(SignalTime(1)));
  EXPECT_FALSE(signals.AsksToReturn(SignalTime(5)));
}

TEST(SignalTrackerTest, ASecondGivesStuckRanksAMomentToBeEnded) {
  SignalTracker signals;
  signals.Note(SignalTime(0), SignalTime(0));
  signals.Note(SignalTime(1), SignalTime(1));
  EXPECT_TRUE(signals.WasJustRepeated(SignalTime(2)));
  EXPECT_FALSE(signals.ForbidsEnding(SignalTime(2)));
  EXPECT_FALSE(signals.AsksToReturn(SignalTime(2)));
  EXPECT_TRUE(signals.AsksToReturn(SignalTime(3)));
}

TEST(SignalTrackerTest, OneThatTheCommandGotOverIsForgotten) {
  SignalTracker signals;
  signals.Note(SignalTime(0), SignalTime(0));
  signals.Note(SignalTime(100), SignalTime(100));
  EXPECT_FALSE(signals.WasJustRepeated(SignalTime(100)));
  signals.Note(SignalTime(200), absl::InfinitePast());
  EXPECT_TRUE(signals.WasJustRepeated(SignalTime(200)));
}

TEST(SignalTrackerTest, AJobThatHasHungSinceHasNotGotOverIt) {
  SignalTracker signals;
  signals.Note(SignalTime(50), SignalTime(10));
  EXPECT_FALSE(signals.WasJustRepeated(SignalTime(50)));
  signals.Note(SignalTime(500), SignalTime(10));
  EXPECT_TRUE(signals.WasJustRepeated(SignalTime(500)));
}

TEST(SignalTrackerTest, RanksThatBeganLaterWereNotSignalled) {
  SignalTracker signals;
  signals.Note(SignalTime(10), SignalTime(10));
  EXPECT_TRUE(signals.Concerns(SignalTime(5), SignalTime(20)));
  EXPECT_FALSE(signals.Concerns(SignalTime(15), SignalTime(20)));
}

}  // namespace
}  // namespace hangdog::agent
