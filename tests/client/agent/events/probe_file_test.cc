#include "client/agent/events/probe_file.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <string>

namespace hangdog::agent {
namespace {

using testing::ElementsAre;
using testing::Field;
using testing::IsEmpty;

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

TEST_F(RingTest, JoinsARecordWhoseEndIsWrittenAfterAPoll) {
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

}  // namespace
}  // namespace hangdog::agent
