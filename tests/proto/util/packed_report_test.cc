#include "proto/util/packed_report.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "google/protobuf/arena.h"

namespace hangdog {
namespace {

using testing::ElementsAre;
using testing::SizeIs;

class PackedReportTest : public testing::Test {
 protected:
  // Three ranks list calls 1 to 4 and one request. The last call of the last rank is pending.
  PackedReportTest() {
    for (int rank = 0; rank < 3; ++rank) {
      v1::Membership& membership = *report.add_processes()->add_memberships();
      membership.add_requests()->mutable_site()->set_line(20);
      v1::Group& group = *membership.add_groups();
      for (int number = 1; number <= 4; ++number) {
        v1::Call& call = *group.add_calls();
        call.set_number(number);
        call.mutable_site()->set_file(number == 3 ? "" : "train.py");
        call.set_state(rank == 2 && number == 4 ? v1::CALL_STATE_PENDING : v1::CALL_STATE_DONE);
      }
    }
  }

  v1::Membership& First() { return *report.mutable_processes(0)->mutable_memberships(0); }

  v1::WatchRequest& Received() {
    auto& received = *google::protobuf::Arena::CreateMessage<v1::WatchRequest>(&arena);
    EXPECT_TRUE(received.ParseFromString(report.SerializeAsString()));
    UnpackReport(received);
    return received;
  }

  google::protobuf::Arena arena;
  v1::WatchRequest report;
};

TEST_F(PackedReportTest, HasEachCallOnceAndLosesNothing) {
  const v1::WatchRequest original = report;
  PackReport(report);
  EXPECT_THAT(report.calls(), SizeIs(5));
  EXPECT_FALSE(report.calls(1).has_site());
  EXPECT_THAT(report.requests(), SizeIs(1));
  const v1::WatchRequest& received = Received();
  for (int rank = 0; rank < 3; ++rank) {
    EXPECT_EQ(received.processes(rank).DebugString(), original.processes(rank).DebugString());
  }
}

TEST_F(PackedReportTest, AnIndexThatIsNotValidIsDropped) {
  PackReport(report);
  First().mutable_groups(0)->set_call_indexes(1, 5);
  First().set_request_indexes(0, UINT32_MAX);
  const v1::Membership& membership = Received().processes(0).memberships(0);
  EXPECT_THAT(membership.groups(0).calls(), SizeIs(3));
  EXPECT_THAT(membership.requests(), SizeIs(0));
}

}  // namespace
}  // namespace hangdog
