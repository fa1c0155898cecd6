#include "common/base/task_queue.h"

#include <memory>
#include <string>

#include "absl/synchronization/notification.h"
#include "gtest/gtest.h"

namespace hangdog {
namespace {

constexpr absl::Duration kLong = absl::Minutes(2);

TEST(TaskQueue, RunsTasksInOrderAndLetsGoOfThem) {
  const auto order = std::make_shared<std::string>();
  TaskQueue queue;
  queue.Add([order] { *order += "a"; });
  queue.Add([order] { *order += "b"; });
  EXPECT_TRUE(queue.Run([order] { *order += "c"; }, kLong));
  EXPECT_EQ(*order, "abc");
  EXPECT_EQ(order.use_count(), 1);
}

TEST(TaskQueue, WaitsOnlyOnceForATaskThatHangsAndKeepsABoundedBacklog) {
  absl::Notification resume;
  int runs = 0;
  TaskQueue queue;
  EXPECT_FALSE(queue.Run([&] { resume.WaitForNotification(); }, absl::ZeroDuration()));
  for (int i = 0; i < 100; ++i) EXPECT_FALSE(queue.Run([&] { ++runs; }, kLong));
  EXPECT_FALSE(queue.Wait(absl::ZeroDuration()));
  resume.Notify();
  ASSERT_TRUE(queue.Wait(kLong));
  // The first task may still have counted as waiting.
  EXPECT_TRUE(runs == 63 || runs == 64) << runs;
  EXPECT_TRUE(queue.Run([] {}, kLong));
}

}  // namespace
}  // namespace hangdog
