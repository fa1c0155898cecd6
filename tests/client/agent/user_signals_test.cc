#include "client/agent/user_signals.h"

#include <gtest/gtest.h>

namespace hangdog::agent {
namespace {

absl::Time At(double seconds) { return absl::UnixEpoch() + absl::Seconds(seconds); }

TEST(UserSignalsTest, OneThatIsDeliveredTwiceCountsOnce) {
  UserSignals signals;
  signals.Note(At(0), At(0));
  signals.Note(At(0.01), At(0.01));
  EXPECT_FALSE(signals.WasJustRepeated(At(1)));
  EXPECT_TRUE(signals.ForbidsEnding(At(1)));
  EXPECT_FALSE(signals.AsksToReturn(At(5)));
}

TEST(UserSignalsTest, ASecondGivesStuckRanksAMomentToBeEnded) {
  UserSignals signals;
  signals.Note(At(0), At(0));
  signals.Note(At(1), At(1));
  EXPECT_TRUE(signals.WasJustRepeated(At(2)));
  EXPECT_FALSE(signals.ForbidsEnding(At(2)));
  EXPECT_FALSE(signals.AsksToReturn(At(2)));
  EXPECT_TRUE(signals.AsksToReturn(At(3)));
}

TEST(UserSignalsTest, OneThatTheCommandGotOverIsForgotten) {
  UserSignals signals;
  signals.Note(At(0), At(0));
  signals.Note(At(100), At(100));
  EXPECT_FALSE(signals.WasJustRepeated(At(100)));
  signals.Note(At(200), absl::InfinitePast());
  EXPECT_TRUE(signals.WasJustRepeated(At(200)));
}

TEST(UserSignalsTest, AJobThatHasHungSinceHasNotGotOverIt) {
  UserSignals signals;
  signals.Note(At(50), At(10));
  EXPECT_FALSE(signals.WasJustRepeated(At(50)));
  signals.Note(At(500), At(10));
  EXPECT_TRUE(signals.WasJustRepeated(At(500)));
}

TEST(UserSignalsTest, RanksThatBeganLaterWereNotSignalled) {
  UserSignals signals;
  signals.Note(At(10), At(10));
  EXPECT_TRUE(signals.Concerns(At(5), At(20)));
  EXPECT_FALSE(signals.Concerns(At(15), At(20)));
}

}  // namespace
}  // namespace hangdog::agent
