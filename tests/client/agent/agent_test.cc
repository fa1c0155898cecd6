#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "client/agent/process/activity_meter.h"

namespace hangdog::agent {
namespace {

absl::Time At(double seconds) { return absl::UnixEpoch() + absl::Seconds(seconds); }

// For how long a process that makes this effort five times a second for 20 s seems idle.
double IdleSeconds(const Effort& effort) {
  ActivityMeter meter(At(0));
  for (int look = 1; look <= 100; ++look) meter.Add(effort, At(look * 0.2));
  return absl::ToDoubleSeconds(At(20) - meter.last_work());
}

TEST(ActivityMeterTest, GloosPollingIsNoWork) {
  EXPECT_EQ(IdleSeconds({.cpu = absl::Milliseconds(20), .groups = 20}), 20);
}

TEST(ActivityMeterTest, ATrickleIsWork) {
  EXPECT_LT(IdleSeconds({.cpu = absl::Milliseconds(20)}), 2);
  EXPECT_LT(IdleSeconds({.children_cpu = absl::Milliseconds(20)}), 2);
  EXPECT_LT(IdleSeconds({.io_bytes = 1000}), 2);
  EXPECT_LT(IdleSeconds({.network_bytes = 1000}), 2);
  EXPECT_LT(IdleSeconds({.new_stack = true}), 2);
}

}  // namespace
}  // namespace hangdog::agent
