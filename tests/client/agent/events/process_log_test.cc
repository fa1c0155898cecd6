#include "client/agent/events/process_log.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>

#include "absl/strings/substitute.h"
#include "client/agent/events/host_groups.h"
#include "tests/client/agent/events/fake_rank.h"

namespace hangdog::agent {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::SizeIs;

TEST(ProcessLogTest, APendingCallIsNoWaitUntilItIsWaitedFor) {
  FakeRank rank;
  rank.Call(1, 4);
  EXPECT_EQ(rank.Summary().memberships(0).waits_size(), 0);
  rank.Wait(1);
  EXPECT_EQ(rank.Summary().memberships(0).waits(0).seconds(), 4);
  rank.End(1);
  EXPECT_EQ(rank.Summary().memberships(0).waits_size(), 0);
}

TEST(ProcessLogTest, TheEndOfACallThatWasLostStillEndsTheWaitForIt) {
  FakeRank rank;
  rank.Event({.type = HANGDOG_EVENT_WAIT, .thread = 8, .call = 5, .group = 1, .number = 5},
             /*after_gap=*/true);
  ASSERT_EQ(rank.Summary().memberships(0).waits_size(), 1);
  rank.Event(
      {.type = HANGDOG_EVENT_CALL_END, .flags = HANGDOG_FLAG_ENDS_WAIT, .thread = 8, .call = 5});
  EXPECT_EQ(rank.Summary().memberships(0).waits_size(), 0);
}

TEST(ProcessLogTest, TimeInWhichNobodyPolledIsNotWaitingTime) {
  FakeRank rank;
  rank.Call(1, 4);
  rank.Wait(1);
  const v1::Process summary = rank.Summary({.now = At(100), .watched_since = At(98)});
  EXPECT_EQ(summary.memberships(0).waits(0).seconds(), 2);
}

TEST(ProcessLogTest, AGapInTheEventsLeavesNothingToProveAHangWith) {
  FakeRank rank;
  rank.Call(1, 4);
  rank.Wait(1);
  rank.Event({.type = HANGDOG_EVENT_WAIT_END, .thread = 8}, /*after_gap=*/true);
  const v1::Membership membership = rank.Summary().memberships(0);
  EXPECT_EQ(membership.waits_size(), 0);
  EXPECT_TRUE(membership.groups(0).issued_unsure());
}

TEST(ProcessLogTest, AfterAGapAGroupOnAGpuNeverProvesAnythingAgain) {
  FakeRank rank;
  rank.Note(R"({"group_made": {"id": 2, "group": {"name": "a", "on_device": true}}})");
  rank.Event({.type = HANGDOG_EVENT_WAIT_END, .thread = 8}, /*after_gap=*/true);
  const v1::Membership membership = rank.Summary().memberships(0);
  EXPECT_FALSE(membership.groups(0).order_unsure());
  EXPECT_TRUE(membership.groups(1).order_unsure());
}

TEST(ProcessLogTest, AWaitThatIsRecordedAgainIsTheSameWait) {
  FakeRank rank;
  rank.Call(1, 4);
  rank.WaitInFull(1);
  const int64_t id = rank.Summary().memberships(0).waits(0).id();
  rank.WaitInFull(1);
  EXPECT_EQ(rank.Summary().memberships(0).waits(0).id(), id);
}

TEST(ProcessLogTest, AWaitIsFoundBehindThousandsOfOpenCalls) {
  FakeRank rank;
  for (int number = 1; number <= 10000; ++number) rank.Call(number, 4);
  rank.WaitInFull(1);
  const v1::Membership membership = rank.Summary().memberships(0);
  ASSERT_EQ(membership.waits_size(), 1);
  EXPECT_EQ(membership.waits(0).call().number(), 1);
  EXPECT_EQ(membership.waits(0).call().state(), v1::CALL_STATE_PENDING);
}

TEST(ProcessLogTest, AWaitForACallThatWasLostHasNoNumberToCompare) {
  FakeRank rank;
  rank.WaitInFull(5);
  const v1::Membership membership = rank.Summary().memberships(0);
  ASSERT_EQ(membership.waits_size(), 1);
  EXPECT_EQ(membership.waits(0).call().operation(), v1::OPERATION_ALL_REDUCE);
  EXPECT_EQ(membership.waits(0).call().number(), 0);
}

TEST(ProcessLogTest, NoCountIsSureAfterAnUnknownOperation) {
  FakeRank rank;
  rank.Call(1, 4);
  rank.Event({.type = HANGDOG_EVENT_CALL, .thread = 7, .call = 2, .group = 1, .number = 2});
  rank.Call(3, 4);
  const v1::Group group = rank.Summary().memberships(0).groups(0);
  EXPECT_TRUE(group.issued_unsure());
  EXPECT_TRUE(group.channels_unsure());
  ASSERT_EQ(group.calls_size(), 1);
  EXPECT_EQ(group.calls(0).number(), 1);
}

TEST(ProcessLogTest, ANoteThatCannotBeReadBlindsItOnceAndForAll) {
  FakeRank rank;
  EXPECT_EQ(rank.Note("{broken").size(), 1);
  EXPECT_THAT(rank.Note("{broken"), IsEmpty());
  EXPECT_EQ(rank.Summary().memberships_size(), 0);
}

TEST(GroupLogTest, ASummaryStaysSmallAndKeepsTheFirstDifference) {
  FakeRank a;
  FakeRank b(1);
  for (int number = 1; number <= 1000; ++number) {
    a.Call(number, 4);
    b.Call(number, number == 3 ? 5 : 4);
    a.End(number);
    b.End(number);
  }
  CompareCalls(std::array{a.membership(), b.membership()});
  const v1::Group group = b.Summary().memberships(0).groups(0);
  EXPECT_EQ(group.issued(), 1000);
  EXPECT_LT(group.calls_size(), 20);
  EXPECT_EQ(group.calls(0).number(), 3);
  EXPECT_EQ(group.calls(0).elements(), 5);
}

TEST(GroupLogTest, OnlyAGroupThatSpansHostsIsHashed) {
  FakeRank alone;
  FakeRank a;
  FakeRank b(1);
  for (int number = 1; number <= 100; ++number) {
    for (FakeRank* rank : {&alone, &a, &b}) rank->Call(number, 4);
  }
  CompareCalls(std::array{alone.membership()});
  CompareCalls(std::array{a.membership(), b.membership()});
  EXPECT_EQ(alone.Summary().memberships(0).groups(0).hashed(), 84);
  EXPECT_EQ(a.Summary().memberships(0).groups(0).hashed(), 0);
}

TEST(GroupLogTest, NothingIsComparedOnAnUnknownBackend) {
  FakeRank rank;
  rank.Note(R"({"group_made": {"id": 1, "group": {"name": "0", "unknown_backend": true}}})");
  for (int number = 1; number <= 100; ++number) rank.Call(number, 4);
  CompareCalls(std::array{rank.membership()});
  const v1::Group group = rank.Summary().memberships(0).groups(0);
  EXPECT_TRUE(group.issued_unsure());
  EXPECT_THAT(group.calls(), IsEmpty());
  EXPECT_EQ(group.hashed(), 0);
}

TEST(GroupLogTest, TheRanksOfGroupsAndRequestsAreReportedAsBlocks) {
  FakeRank rank(0, 16);
  rank.Note(R"({"wait_began": {"kind": 3, "thread": 7, "request": {"ranks": [0, 4, 8, 12]}}})");
  rank.Note(R"({"group_made": {"id": 2, "group": {"name": "1", "ranks": [0, 4, 8, 12]}}})");
  const v1::Membership membership = rank.Summary().memberships(0);
  EXPECT_THAT(membership.groups(1).rank_blocks(), ElementsAre(0, 1, 4, 4));
  EXPECT_THAT(membership.groups(1).listed_ranks(), IsEmpty());
  EXPECT_THAT(membership.requests(0).rank_blocks(), ElementsAre(0, 1, 4, 4));
  EXPECT_THAT(membership.waits(0).request().rank_blocks(), ElementsAre(0, 1, 4, 4));
}

TEST(GroupLogTest, RanksThatRunAlikeListEqualCallsWhateverTheirIds) {
  const auto listed = [](uint32_t id, int32_t thread, int line) {
    FakeRank rank;
    rank.Note(absl::Substitute(R"({"definition": {"id": $0, "site": {"line": $1}}})", id, line));
    rank.Note(absl::Substitute(
        R"({"definition": {"id": $0, "stack": {"site": $1, "frames": [$1]}}})", id + 1, id));
    rank.Event({.type = HANGDOG_EVENT_CALL,
                .thread = thread,
                .call = 1,
                .site = id + 1,
                .group = 1,
                .number = 1,
                .signature = {.operation = operation::kBarrier}});
    rank.log().IncludeCallStacksUntil(At(10));
    const v1::Process process = rank.Summary();
    const v1::Call& call = process.memberships(0).groups(0).calls(0);
    EXPECT_EQ(process.call_stacks().at(call.stack()).frames(0).line(), line);
    return call;
  };
  EXPECT_EQ(listed(5, 100, 30).SerializeAsString(), listed(9, 200, 30).SerializeAsString());
  EXPECT_NE(listed(5, 100, 30).stack(), listed(5, 100, 31).stack());
}

TEST(GroupLogTest, ARecordIsNotUsedAgainWhileAThreadWaitsForIt) {
  FakeRank rank(0, 1);
  rank.Event({.type = HANGDOG_EVENT_CALL,
              .flags = HANGDOG_FLAG_UNTRACKED,
              .thread = 7,
              .call = 1,
              .group = 1,
              .number = 1,
              .signature = {.operation = operation::kBarrier}});
  rank.Wait(1);
  for (int number = 2; number <= 200; ++number) {
    rank.Call(number, 4);
    rank.End(number);
    if (number % 50 == 0) CompareCalls(std::array{rank.membership()});
  }
  const v1::Call awaited = rank.Summary().memberships(0).waits(0).call();
  EXPECT_EQ(awaited.number(), 1);
  EXPECT_EQ(awaited.operation(), v1::OPERATION_BARRIER);
}

// Two ranks have made three calls in each of 40 groups, in turn. Ids count from 1, the default's.
class ManyGroupsTest : public testing::Test {
 protected:
  static constexpr uint32_t kGroups = 40;
  static constexpr uint32_t kOld = 5;

  ManyGroupsTest() {
    for (FakeRank* rank : {&a, &b}) {
      for (uint32_t id = 2; id <= kGroups; ++id) {
        rank->Note(absl::Substitute(R"({"group_made": {"id": $0, "group": {"name": "$0"}}})", id));
      }
      for (uint32_t id = 1; id <= kGroups; ++id) {
        for (int number = 1; number <= 3; ++number) rank->End(Call(*rank, id, number));
      }
    }
  }

  uint64_t Call(FakeRank& rank, uint32_t group, int64_t number, int64_t elements = 4,
                uint16_t flags = 0) {
    rank.Event({.type = HANGDOG_EVENT_CALL,
                .flags = flags,
                .thread = 7,
                .call = ++calls,
                .group = group,
                .number = number,
                .signature = {.operation = operation::kAllReduce, .elements = elements}});
    return calls;
  }

  // Both ranks use the last 16 groups again.
  void GoOn() {
    for (FakeRank* rank : {&a, &b}) {
      for (uint32_t id = kGroups - 15; id <= kGroups; ++id) rank->End(Call(*rank, id, 4));
    }
  }

  v1::Group Listed(FakeRank& rank, uint32_t id) {
    CompareCalls(std::array{a.membership(), b.membership()});
    return rank.Summary().memberships(0).groups(static_cast<int>(id) - 1);
  }

  FakeRank a;
  FakeRank b{1};
  uint64_t calls = 0;
};

TEST_F(ManyGroupsTest, OnlyTheDefaultGroupAndThoseUsedLastListTheirCalls) {
  for (uint32_t id = 1; id <= kGroups; ++id) {
    EXPECT_EQ(Listed(a, id).issued(), 3);
    EXPECT_THAT(Listed(a, id).calls(), SizeIs(id == 1 || id > kGroups - 16 ? 3 : 0)) << id;
  }
}

TEST_F(ManyGroupsTest, ACallByOneRankBringsBackTheCallsOfAll) {
  ASSERT_THAT(Listed(b, kOld).calls(), IsEmpty());
  a.End(Call(a, kOld, 4));
  EXPECT_THAT(Listed(b, kOld).calls(), SizeIs(3));
  GoOn();
  EXPECT_THAT(Listed(a, kOld).calls(), SizeIs(4));
  EXPECT_THAT(Listed(b, kOld).calls(), SizeIs(3));
}

TEST_F(ManyGroupsTest, AMismatchStaysListed) {
  a.End(Call(a, kOld, 4));
  b.End(Call(b, kOld, 4, /*elements=*/5));
  GoOn();
  EXPECT_THAT(Listed(a, kOld).calls(), SizeIs(4));
  EXPECT_EQ(Listed(b, kOld).calls(3).elements(), 5);
}

TEST_F(ManyGroupsTest, APendingCallStaysListedUntilItEnds) {
  a.End(Call(a, kOld, 4));
  const uint64_t pending = Call(b, kOld, 4);
  GoOn();
  EXPECT_THAT(Listed(a, kOld).calls(), SizeIs(4));
  b.End(pending);
  EXPECT_THAT(Listed(a, kOld).calls(), IsEmpty());
}

TEST_F(ManyGroupsTest, AFailedCallStaysListed) {
  a.End(Call(a, kOld, 4));
  b.Event({.type = HANGDOG_EVENT_CALL_END, .flags = HANGDOG_FLAG_FAILED, .call = Call(b, kOld, 4)});
  GoOn();
  EXPECT_EQ(Listed(b, kOld).calls(3).state(), v1::CALL_STATE_FAILED);
}

TEST_F(ManyGroupsTest, AnOldCallOnAGpuIsListedOnceTorchSaysThatItIsUnfinished) {
  for (FakeRank* rank : {&a, &b}) {
    Call(*rank, kOld, 4, 4, HANGDOG_FLAG_ON_DEVICE | HANGDOG_FLAG_UNTRACKED);
  }
  GoOn();
  ASSERT_THAT(Listed(a, kOld).calls(), IsEmpty());
  b.Note(R"({"stream_status": {"group": 5, "issued": 4, "unfinished": 1}})");
  EXPECT_THAT(Listed(a, kOld).calls(), SizeIs(4));
  EXPECT_EQ(Listed(b, kOld).calls(3).state(), v1::CALL_STATE_PENDING);
}

TEST_F(ManyGroupsTest, AGroupThatSpansHostsAlwaysListsItsCalls) {
  ASSERT_THAT(Listed(a, kOld).calls(), IsEmpty());
  CompareCalls(std::array{a.membership()});
  EXPECT_THAT(a.Summary().memberships(0).groups(kOld - 1).calls(), SizeIs(3));
}

TEST(ProcessLog, TheMainThreadMaySendForOneThatListensWhicheverIdIsSmaller) {
  constexpr int kListener = 7;
  for (const int main : {3, 32000}) {
    FakeRank rank;
    rank.Note(absl::Substitute(R"({"threads": {"ids": [$0, $1]}})", main, kListener));
    rank.Event({.type = HANGDOG_EVENT_CALL,
                .thread = kListener,
                .call = 1,
                .group = 1,
                .signature = {.operation = operation::kRecv, .peer = 1}});
    EXPECT_THAT(rank.Summary().memberships(0).groups(0).threads(),
                testing::UnorderedElementsAre(main, kListener));
  }
}

}  // namespace
}  // namespace hangdog::agent
