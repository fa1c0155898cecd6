#include "client/agent/reporter.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <vector>

#include "absl/synchronization/notification.h"

namespace hangdog::agent {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr absl::Duration kAmple = absl::Minutes(2);

absl::Time At(int milliseconds) { return absl::UnixEpoch() + absl::Milliseconds(milliseconds); }

class ReporterTest : public testing::Test {
 protected:
  void TearDown() override {
    if (!may_answer->HasBeenNotified()) may_answer->Notify();
  }

  void PollUntil(int end, int period) {
    for (; now < end; now += period) reporter.Receive(absl::ZeroDuration(), At(now));
  }

  int now = 0;
  std::shared_ptr<absl::Notification> may_answer = std::make_shared<absl::Notification>();
  // Answers with the number of reports that its present thread has carried.
  std::unique_ptr<CoordinatorLink> link =
      CoordinatorLink::OnThread([may_answer = may_answer](const v1::WatchRequest& /*report*/) {
        static thread_local int carried = 0;
        may_answer->WaitForNotification();
        v1::WatchResponse response;
        response.set_snapshot(++carried);
        return response;
      });
  std::vector<std::string> notices;
  Reporter reporter{*link, [this](const std::string& text) { notices.push_back(text); }};
};

TEST_F(ReporterTest, OneThreadCarriesAllReports) {
  may_answer->Notify();
  for (int count = 1; count <= 3; ++count) {
    ASSERT_TRUE(reporter.MaySend(At(0)));
    reporter.Send({});
    EXPECT_EQ(reporter.Receive(kAmple, At(0)).value().snapshot(), count);
  }
}

TEST_F(ReporterTest, AnOutageIsToldAfterFiveSecondsHoweverOftenItPolls) {
  reporter.Send({});
  PollUntil(4900, 100);
  EXPECT_THAT(notices, IsEmpty());
  PollUntil(9000, 100);
  EXPECT_THAT(notices, ElementsAre(HasSubstr("does not answer")));
  may_answer->Notify();
  EXPECT_TRUE(reporter.Receive(kAmple, At(now)).has_value());
  EXPECT_THAT(notices.back(), HasSubstr("watched again"));
}

TEST_F(ReporterTest, TimeInWhichItWasStoppedOrHadNothingOutIsNoOutage) {
  PollUntil(20'000, 200);
  reporter.Send({});
  PollUntil(80'000, 20'000);
  EXPECT_THAT(notices, IsEmpty());
}

}  // namespace
}  // namespace hangdog::agent
