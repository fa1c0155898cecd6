#include "common/text/format.h"

#include "gtest/gtest.h"

namespace hangdog {
namespace {

TEST(RanksText, JoinsRunsIntoRanges) {
  EXPECT_EQ(RanksText({}), "no rank");
  EXPECT_EQ(RanksText({2, 2}), "rank 2");
  EXPECT_EQ(RanksText({7, 3, 0, 1, 2, 1}), "ranks 0-3, 7");
}

TEST(RanksText, CutsALongListShort) {
  EXPECT_EQ(RanksText({0, 2, 4, 6, 8, 10, 12, 14, 16, 17, 20}),
            "ranks 0, 2, 4, 6, 8, 10, 12, 14 and 3 more");
}

TEST(SecondsText, PicksTheUnit) {
  EXPECT_EQ(SecondsText(1.42), "1.4 s");
  EXPECT_EQ(SecondsText(9.96), "10 s");
  EXPECT_EQ(SecondsText(1800), "30 min");
  EXPECT_EQ(SecondsText(9000), "2.5 h");
}

TEST(BytesText, PicksTheUnit) {
  EXPECT_EQ(BytesText(512), "512 B");
  EXPECT_EQ(BytesText(2048), "2 kB");
  EXPECT_EQ(BytesText(64 << 20), "64 MB");
  EXPECT_EQ(BytesText(uint64_t{3} << 29), "1.5 GB");
}

TEST(PlaceText, LeavesOutWhatIsUnknown) {
  v1::Frame frame;
  EXPECT_EQ(PlaceText(frame), "");
  frame.set_file("C:\\work/src\\train.py");
  EXPECT_EQ(PlaceText(frame), "train.py");
  frame.set_line(88);
  frame.set_function("save");
  EXPECT_EQ(PlaceText(frame), "train.py:88 in save");
  frame.clear_file();
  EXPECT_EQ(PlaceText(frame), "save");
}

TEST(Capitalized, ChangesOnlyTheFirstLetter) {
  EXPECT_EQ(Capitalized("rank 0 waits"), "Rank 0 waits");
  EXPECT_EQ(Capitalized(""), "");
}

TEST(ValidUtf8, KeepsWellFormedText) { EXPECT_EQ(ValidUtf8("aé训🙂"), "aé训🙂"); }

TEST(ValidUtf8, ReplacesTheRest) {
  EXPECT_EQ(ValidUtf8("caf\xE9 x"), "caf? x");
  EXPECT_EQ(ValidUtf8("cut \xE8\xAE"), "cut ??");
  EXPECT_EQ(ValidUtf8("\xE0\x80\x80"), "???");       // Overlong.
  EXPECT_EQ(ValidUtf8("\xED\xA0\x80"), "???");       // A surrogate.
  EXPECT_EQ(ValidUtf8("\xF4\x90\x80\x80"), "????");  // Past the last code point.
}

}  // namespace
}  // namespace hangdog
