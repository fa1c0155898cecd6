#include "server/wording/phrases.h"

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace hangdog::wording {
namespace {

v1::Frame Line(int line) {
  v1::Frame frame;
  frame.set_file("train.py");
  frame.set_line(line);
  return frame;
}

TEST(CallText, NamesOnlyWhatIsKnownAndUnusual) {
  v1::Call call;
  EXPECT_EQ(CallText(call), "a collective");
  call.set_operation(v1::OPERATION_ALL_REDUCE);
  call.set_reduce_op("SUM");
  call.set_dtype("float32");
  EXPECT_EQ(CallText(call), "all_reduce float32");
  call.set_reduce_op("MAX");
  call.set_elements(8);
  EXPECT_EQ(CallText(call), "all_reduce(MAX) float32[8]");
}

TEST(CallText, GivesTheDirectionOfAMessage) {
  v1::Call call;
  call.set_operation(v1::OPERATION_RECV);
  EXPECT_EQ(CallText(call), "recv from any rank");
  call.set_operation(v1::OPERATION_SEND);
  call.set_peer(2);
  call.set_tag(5);
  EXPECT_EQ(CallText(call), "send to rank 2, tag 5");
}

TEST(ExceptionText, IsOneShortLine) {
  v1::Exception exception;
  exception.set_type("KeyError");
  EXPECT_EQ(ExceptionText(exception), "KeyError");
  exception.set_message("\nNo label.\nSee above.");
  EXPECT_EQ(ExceptionText(exception), "KeyError: No label");
  exception.set_message(std::string(1000, 'x'));
  EXPECT_EQ(ExceptionText(exception), "KeyError: " + std::string(240, 'x') + "...");
}

TEST(AddRows, MergesRanksThatAreAlikeAndAddsEachPlaceOnce) {
  v1::Incident incident;
  AddRows({{0, "barrier", Line(7)}, {1, "send", Line(7)}, {2, "barrier", Line(7)}}, incident);
  ASSERT_EQ(incident.rows_size(), 2);
  EXPECT_EQ(incident.rows(0).who(), RanksText({0, 2}));
  EXPECT_EQ(incident.rows(1).who(), "rank 1");
  EXPECT_EQ(incident.locations_size(), 1);
}

}  // namespace
}  // namespace hangdog::wording
