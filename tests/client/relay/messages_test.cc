#include "client/relay/messages.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace hangdog::relay {
namespace {

using framing::DecodeFields;
using framing::EncodeFrame;
using framing::kLengthBytes;
using testing::ElementsAre;

TEST(FramingTest, FieldsSurviveWhateverTheyHold) {
  const Fields fields = {"set", "", std::string("\0\xff\n", 3), std::string(70000, 'v')};
  const std::string frame = EncodeFrame(fields);
  EXPECT_EQ(framing::DecodeLength(frame), frame.size() - kLengthBytes);
  EXPECT_EQ(DecodeFields(frame.substr(kLengthBytes)), fields);
}

TEST(FramingTest, AFieldThatIsCutShortIsMalformed) {
  const std::string body = EncodeFrame({"abc"}).substr(kLengthBytes);
  for (size_t size = 1; size < body.size(); ++size) {
    EXPECT_EQ(DecodeFields(body.substr(0, size)), std::nullopt) << size;
  }
}

TEST(MessagesTest, EmptyNumbersAreAbsent) {
  EXPECT_EQ(ParseCall({"add", "3", "0", "", "", "k", "-2"})->ShortDebugString(),
            R"(sequence: 3 add { key: "k" amount: -2 })");
  EXPECT_EQ(ParseCall({"wait", "3", "1", "0", "0.5", ""})->ShortDebugString(),
            R"(sequence: 3 attempt: 1 rank: 0 timeout_seconds: 0.5 wait { keys: "" })");
}

TEST(MessagesTest, WrongCallsAreRefused) {
  for (const Fields& fields : std::vector<Fields>{{},
                                                  {"leave", "1", "0", "", ""},
                                                  {"set", "1", "0", "", "", "key"},
                                                  {"count", "1", "0", "", "", "more"},
                                                  {"add", "1", "0", "", "", "k", "1e99"}}) {
    EXPECT_FALSE(ParseCall(fields).ok()) << testing::PrintToString(fields);
  }
}

TEST(MessagesTest, AFaultIsAWordAndAMessage) {
  v1::CallResponse answer;
  answer.set_fault(v1::FAULT_TIMED_OUT);
  answer.set_message("rank 1 is missing");
  EXPECT_THAT(AnswerFields({}, answer), ElementsAre("timed_out", "rank 1 is missing"));
}

}  // namespace
}  // namespace hangdog::relay
