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

// Answers with the number of reports that its present thread has carried.
class HeldLink final : public CoordinatorLink {
 public:
  absl::StatusOr<v1::WatchResponse> Exchange(const v1::WatchRequest& /*request*/) override {
    static thread_local int carried = 0;
    may_answer.WaitForNotification();
    v1::WatchResponse response;
    response.set_look(++carried);
    return response;
  }

  absl::Notification may_answer;
};

class ReporterTest : public testing::Test {
 protected:
  void TearDown() override {
    if (!link->may_answer.HasBeenNotified()) link->may_answer.Notify();
  }

  void LookUntil(int end, int period) {
    for (; now < end; now += period) reporter.Receive(absl::ZeroDuration(), At(now));
  }

  int now = 0;
  std::shared_ptr<HeldLink> link = std::make_shared<HeldLink>();
  std::vector<std::string> notices;
  Reporter reporter{link, [this](const std::string& text) { notices.push_back(text); }};
};

TEST_F(ReporterTest, OneThreadCarriesAllReports) {
  link->may_answer.Notify();
  for (int count = 1; count <= 3; ++count) {
    ASSERT_TRUE(reporter.MaySend(At(0)));
    reporter.Send({});
    EXPECT_EQ(reporter.Receive(kAmple, At(0)).value().look(), count);
  }
}

TEST_F(ReporterTest, AnOutageIsToldAfterFiveSecondsHoweverOftenItLooks) {
  reporter.Send({});
  LookUntil(4900, 100);
  EXPECT_THAT(notices, IsEmpty());
  LookUntil(9000, 100);
  EXPECT_THAT(notices, ElementsAre(HasSubstr("does not answer")));
  link->may_answer.Notify();
  EXPECT_TRUE(reporter.Receive(kAmple, At(now)).has_value());
  EXPECT_THAT(notices.back(), HasSubstr("watched again"));
}

TEST_F(ReporterTest, TimeInWhichItWasStoppedOrHadNothingOutIsNoOutage) {
  LookUntil(20'000, 200);
  reporter.Send({});
  LookUntil(80'000, 20'000);
  EXPECT_THAT(notices, IsEmpty());
}

}  // namespace
}  // namespace hangdog::agent
