#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <string>
#include <vector>

#include "client/agent/events/probe_file.h"
#include "client/agent/events/process_log.h"
#include "client/agent/events/user_code.h"
#include "client/agent/process/activity_meter.h"

namespace hangdog::agent {
namespace {

using testing::ElementsAre;
using testing::Field;
using testing::IsEmpty;

absl::Time At(double seconds) { return absl::UnixEpoch() + absl::Seconds(seconds); }

class RingTest : public testing::Test {
 protected:
  void Write(const std::string& record) { probe::Append(head, slots, 1, record); }

  std::atomic<uint64_t> head = 0;
  std::array<probe::Slot, 8> slots{};
  RingReader reader{head, slots};
};

TEST_F(RingTest, JoinsARecordThatWrapsAround) {
  const std::string long_record(500, 'x');
  for (int round = 0; round < 3; ++round) {
    Write(long_record);
    const Drained drained = reader.Drain();
    EXPECT_FALSE(drained.lost);
    EXPECT_THAT(drained.records, ElementsAre(Field(&Record::bytes, long_record)));
  }
}

TEST_F(RingTest, SaysWhenItWasOvertakenAndDropsTheTornRecord) {
  Write(std::string(800, 'x'));
  Write("last");
  const Drained drained = reader.Drain();
  EXPECT_TRUE(drained.lost);
  EXPECT_THAT(drained.records, ElementsAre(Field(&Record::bytes, "last")));
}

TEST_F(RingTest, WaitsAtASlotThatIsClaimedButNotWritten) {
  ++head;
  Write("later");
  EXPECT_THAT(reader.Drain().records, IsEmpty());
}

TEST_F(RingTest, JoinsARecordWhoseEndIsWrittenAfterALook) {
  const std::string record = std::string(200, 'x') + std::string(100, 'y');
  Write(record);
  const uint64_t stamp = slots[2].stamp.exchange(0);
  EXPECT_THAT(reader.Drain().records, IsEmpty());
  EXPECT_THAT(reader.Drain().records, IsEmpty());
  slots[2].stamp = stamp;
  Write("next");
  EXPECT_THAT(reader.Drain().records,
              ElementsAre(Field(&Record::bytes, record), Field(&Record::bytes, "next")));
}

// A rank that has joined, with the default group as number 1.
class Rank {
 public:
  Rank() {
    Note(R"({"joining": {"rank": 0, "world_size": 2}})");
    Note(R"({"joined": true})");
    Note(R"({"group_made": {"id": 1, "group": {"name": "0"}}})");
  }

  std::vector<TimedNote> Note(const std::string& json) {
    return log_.Apply({.records = {{At(0), json}}}, {});
  }
  void Event(HangdogEvent event, bool after_gap = false) {
    const std::string bytes(reinterpret_cast<const char*>(&event), sizeof(event));
    log_.Apply({}, {.records = {{At(1), bytes}}, .lost = after_gap});
  }
  void Call(int64_t number, int64_t elements) {
    Event({.type = HANGDOG_EVENT_CALL,
           .operation = v1::OPERATION_ALL_REDUCE,
           .thread = 7,
           .call = static_cast<uint64_t>(number),
           .peer = -1,
           .group = 1,
           .number = number,
           .elements = elements});
  }
  void End(uint64_t call) { Event({.type = HANGDOG_EVENT_CALL_END, .call = call, .peer = -1}); }
  void Wait(uint64_t call) { Event({.type = HANGDOG_EVENT_WAIT, .thread = 7, .call = call}); }
  // As the ledger tells it, with the call's group and number.
  void WaitInFull(int64_t number) {
    Event({.type = HANGDOG_EVENT_WAIT,
           .operation = v1::OPERATION_ALL_REDUCE,
           .thread = 7,
           .call = static_cast<uint64_t>(number),
           .group = 1,
           .number = number});
  }

  v1::Process Summary(Circumstances circumstances = {.now = At(5)}) const {
    v1::Process process;
    log_.Summarize(circumstances, process);
    return process;
  }
  GroupLog* group() { return log_.memberships().back().Groups().front(); }

 private:
  ProcessLog log_;
};

TEST(ProcessLogTest, APendingCallIsNoWaitUntilItIsWaitedFor) {
  Rank rank;
  rank.Call(1, 4);
  EXPECT_EQ(rank.Summary().memberships(0).waits_size(), 0);
  rank.Wait(1);
  EXPECT_EQ(rank.Summary().memberships(0).waits(0).seconds(), 4);
  rank.End(1);
  EXPECT_EQ(rank.Summary().memberships(0).waits_size(), 0);
}

TEST(ProcessLogTest, TimeInWhichNobodyLookedIsNotWaitingTime) {
  Rank rank;
  rank.Call(1, 4);
  rank.Wait(1);
  const v1::Process summary = rank.Summary({.now = At(100), .undisturbed_since = At(98)});
  EXPECT_EQ(summary.memberships(0).waits(0).seconds(), 2);
}

TEST(ProcessLogTest, AGapInTheEventsLeavesNothingToProveAHangWith) {
  Rank rank;
  rank.Call(1, 4);
  rank.Wait(1);
  rank.Event({.type = HANGDOG_EVENT_WAIT_END, .thread = 8}, /*after_gap=*/true);
  const v1::Membership membership = rank.Summary().memberships(0);
  EXPECT_EQ(membership.waits_size(), 0);
  EXPECT_TRUE(membership.groups(0).issued_unsure());
}

TEST(ProcessLogTest, AWaitThatIsToldAgainIsTheSameWait) {
  Rank rank;
  rank.Call(1, 4);
  rank.WaitInFull(1);
  const int64_t id = rank.Summary().memberships(0).waits(0).id();
  rank.WaitInFull(1);
  EXPECT_EQ(rank.Summary().memberships(0).waits(0).id(), id);
}

TEST(ProcessLogTest, AWaitIsFoundBehindThousandsOfOpenCalls) {
  Rank rank;
  for (int number = 1; number <= 10000; ++number) rank.Call(number, 4);
  rank.WaitInFull(1);
  const v1::Membership membership = rank.Summary().memberships(0);
  ASSERT_EQ(membership.waits_size(), 1);
  EXPECT_EQ(membership.waits(0).call().number(), 1);
  EXPECT_EQ(membership.waits(0).call().state(), v1::CALL_STATE_PENDING);
}

TEST(ProcessLogTest, AWaitForACallThatWasLostHasNoNumberToCompare) {
  Rank rank;
  rank.WaitInFull(5);
  const v1::Membership membership = rank.Summary().memberships(0);
  ASSERT_EQ(membership.waits_size(), 1);
  EXPECT_EQ(membership.waits(0).call().operation(), v1::OPERATION_ALL_REDUCE);
  EXPECT_EQ(membership.waits(0).call().number(), 0);
}

TEST(ProcessLogTest, NoCountIsSureAfterAnUnknownOperation) {
  Rank rank;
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
  Rank rank;
  EXPECT_EQ(rank.Note("{broken").size(), 1);
  EXPECT_THAT(rank.Note("{broken"), IsEmpty());
  EXPECT_EQ(rank.Summary().memberships_size(), 0);
}

TEST(GroupLogTest, ASummaryStaysSmallAndKeepsTheFirstDifference) {
  Rank a;
  Rank b;
  for (int number = 1; number <= 1000; ++number) {
    a.Call(number, 4);
    b.Call(number, number == 3 ? 5 : 4);
    a.End(number);
    b.End(number);
  }
  GroupLog::KeepDifferences(std::array{a.group(), b.group()});
  const v1::Group group = b.Summary().memberships(0).groups(0);
  EXPECT_EQ(group.issued(), 1000);
  EXPECT_LT(group.calls_size(), 20);
  EXPECT_EQ(group.calls(0).number(), 3);
  EXPECT_EQ(group.calls(0).elements(), 5);
}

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

std::vector<std::string> UserFiles(const std::vector<std::pair<std::string, std::string>>& stack) {
  Frames frames;
  for (const auto& [file, function] : stack) {
    v1::Frame& frame = *frames.Add();
    frame.set_file(file);
    frame.set_function(function);
  }
  MarkUserCode({"/py/site-packages/hangdog", "/py", "/py/site-packages/torch"}, frames);
  std::vector<std::string> files;
  for (const v1::Frame& frame : frames) {
    if (frame.user_code()) files.push_back(frame.file());
  }
  return files;
}

TEST(UserCodeTest, LeavesOutLibrariesAndWhatStartedTheChild) {
  EXPECT_THAT(UserFiles({{"/py/site-packages/torch/x.py", "barrier"},
                         {"/py/site-packages/lightning/y.py", "fit"},
                         {"/home/train.py", "main"},
                         {"/py/multiprocessing/process.py", "BaseProcess._bootstrap"},
                         {"<string>", "<module>"}}),
              ElementsAre("/home/train.py"));
}

TEST(UserCodeTest, WindowsPathsMatchInEitherCaseAndWithEitherSlash) {
  Frames frames;
  frames.Add()->set_file(R"(c:/python/lib\threading.py)");
  frames.Add()->set_file(R"(C:\Python\Library\train.py)");
  MarkUserCode({R"(C:\hangdog)", R"(C:\Python\Lib)"}, frames);
  EXPECT_FALSE(frames[0].user_code());
  EXPECT_TRUE(frames[1].user_code());
}

TEST(UserCodeTest, AnInstalledProgramIsTheUsers) {
  EXPECT_THAT(UserFiles({{"/py/site-packages/torch/x.py", "barrier"},
                         {"/py/site-packages/trainer/y.py", "fit"},
                         {"/py/runpy.py", "run"}}),
              ElementsAre("/py/site-packages/trainer/y.py"));
}

}  // namespace
}  // namespace hangdog::agent
