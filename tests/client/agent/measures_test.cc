// What the agent measures only to be shown: arrivals and source lines.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <string>

#include "client/agent/events/arrival_log.h"
#include "client/agent/evidence/source_text.h"
#include "client/agent/evidence/surroundings.h"

namespace hangdog::agent {
namespace {

namespace fs = std::filesystem;
using testing::Each;
using testing::ElementsAre;
using testing::FloatNear;
using testing::IsEmpty;

absl::Time TimeAt(double seconds) { return absl::UnixEpoch() + absl::Seconds(seconds); }

v1::Arrivals SampleOf(const ArrivalLog& log, double now) {
  v1::Group group;
  log.Summarize(TimeAt(now), group);
  return group.arrivals();
}

void BlockingCall(int64_t number, double time, ArrivalLog& log) {
  log.NoteCall({.peer = -1, .number = number}, TimeAt(time));
  log.NoteWait(number, TimeAt(time), TimeAt(time + 0.0005));
}

TEST(ArrivalLog, OfDdpsBucketsOnlyTheLastHoldsARankUp) {
  ArrivalLog log;
  for (int number = 1; number <= 9; ++number) {
    const int step = (number - 1) / 3;
    const int bucket = (number - 1) % 3;
    log.NoteCall({.flags = static_cast<uint8_t>(bucket == 0 ? HANGDOG_FLAG_OPENS_PASS : 0),
                  .origin = v1::ORIGIN_DDP_BACKWARD,
                  .number = number},
                 TimeAt(step + (0.1 * bucket)));
  }
  const v1::Arrivals arrivals = SampleOf(log, 3);
  EXPECT_THAT(arrivals.numbers(), ElementsAre(3, 6));
  EXPECT_THAT(arrivals.waited_seconds(), Each(FloatNear(0.8, 1e-3)));
  EXPECT_THAT(arrivals.lasted_seconds(), Each(-1));
}

TEST(ArrivalLog, OfAsyncCallsOnlyTheLatestCountsAndALateWaitShowsNoEnd) {
  ArrivalLog log;
  log.NoteCall({.peer = -1, .number = 1}, TimeAt(0));
  log.NoteCall({.peer = -1, .number = 2}, TimeAt(0));
  log.NoteWait(1, TimeAt(1), TimeAt(1.1));
  log.NoteWait(2, TimeAt(1.1), TimeAt(1.2));
  EXPECT_THAT(SampleOf(log, 2).numbers(), ElementsAre(2));
  EXPECT_THAT(SampleOf(log, 2).lasted_seconds(), ElementsAre(-1));
}

TEST(ArrivalLog, KeepsABoundedEvenSampleOfTheLastMinute) {
  ArrivalLog log;
  for (int number = 1; number <= 100'000; ++number) BlockingCall(number, number / 1000.0, log);
  const v1::Arrivals arrivals = SampleOf(log, 100);
  ASSERT_GE(arrivals.numbers_size(), 16);
  EXPECT_LE(arrivals.numbers_size(), 64);
  EXPECT_NEAR(arrivals.window_seconds(), 57, 3);
  EXPECT_NEAR(static_cast<double>(arrivals.calls()) / arrivals.window_seconds(), 1000, 1);
  const auto even = std::ranges::count_if(arrivals.numbers(), [](int64_t n) { return n % 2 == 0; });
  EXPECT_NEAR(static_cast<double>(even) / arrivals.numbers_size(), 0.5, 0.15);
}

TEST(ArrivalLog, FollowsAJobThatSlowsDownAndForgetsOneThatStops) {
  ArrivalLog log;
  for (int number = 1; number <= 10'000; ++number) BlockingCall(number, number / 1000.0, log);
  for (int step = 1; step <= 30; ++step) BlockingCall(10'000 + step, 10 + (30 * step), log);
  EXPECT_EQ(SampleOf(log, 911).numbers_size(), 16);
  EXPECT_THAT(SampleOf(log, 5000).numbers(), IsEmpty());
}

TEST(SourceText, HasNoContentOfAnyPythonString) {
  const auto python = [](const char* source) { return WithoutLiterals(source, Language::kPython); };
  EXPECT_EQ(python(R"(f("a\"b", 'c"', rb'\'#', "", u"\\") + x)"),
            R"(f("...", '...', rb'...', "", u"...") + x)");
  EXPECT_EQ(python("x = \"\"\"a\n  b \" '\n\nc\"\"\" + y\n"),
            "x = \"\"\"...\n  ...\n\n...\"\"\" + y\n");
  EXPECT_EQ(python("'a\\\r\nb' + y"), "'...\n...' + y");
  EXPECT_EQ(python(R"(f"{d["a"]:'>{w}} {{ {f"{"b"}"}" + Rf'\{x['c']}' + y)"),
            R"(f"..." + Rf'...' + y)");
  EXPECT_EQ(python(R"(x if"{"else y)"), R"(x if"..."else y)");
  EXPECT_EQ(python("'never closed\nx = '''nor this"), "'...\nx = '''...");
  EXPECT_EQ(python("login(password=123456, port=123456)"), "login(password=..., port=123456)");
}

TEST(SourceText, KeepsOnlyCommentsThatArePlainProse) {
  for (const char* kept : {"x  # Rank 0 doesn't call all_reduce (yet), so NCCL hangs.\ny", "#"}) {
    EXPECT_EQ(WithoutLiterals(kept, Language::kPython), kept);
  }
  for (const std::string comment : {"the password is swordfish", "was: f('abc')", "a81f3c9e",
                                    "me:abcdef", "x = abc", "aBcDeF"}) {
    EXPECT_EQ(WithoutLiterals("x  # " + comment + "\ny", Language::kPython), "x  # ...\ny");
  }
}

TEST(SourceText, HasNoContentOfAnyCppString) {
  const auto cpp = [](const char* source) { return WithoutLiterals(source, Language::kCpp); };
  EXPECT_EQ(cpp(R"(f(1'000, "a//b", '"', L"c\"");  // key: d)"),
            R"(f(1'000, "...", '...', L"...");  // ...)");
  EXPECT_EQ(cpp("u8R\"x(a)\"\nb)x\" /* \"c\n d */ e"), "u8R\"x(...\n...)x\" /* ...\n ...*/ e");
}

TEST(Excerpt, HasTheLinesAround) {
  const std::string text = "a\r\nb\nc\n\xFF\n";
  const v1::SourceExcerpt excerpt = Excerpt(text, 2);
  EXPECT_EQ(excerpt.first_line(), 1);
  EXPECT_THAT(excerpt.lines(), ElementsAre("a", "b", "c", "?"));
  EXPECT_THAT(Excerpt(text, 5).lines(), IsEmpty());
  EXPECT_EQ(Excerpt(std::string(5000, 'x'), 1).lines(0).size(), 203U);
}

TEST(Surroundings, ReadOnlyTheUsersSourceAsTheJobLoadedIt) {
  const fs::path folder = fs::path(testing::TempDir()) / "hangdog_surroundings_test";
  fs::create_directories(folder);
  StackTarget target;
  target.process.set_id(1);
  target.process.set_age_seconds(600);
  v1::StackReply reply;
  for (const std::string name : {"mine.py", "library.py", "edited.py", "notes.txt"}) {
    std::ofstream(folder / name) << "line\n";
    if (name != "edited.py") {
      fs::last_write_time(folder / name, fs::file_time_type::clock::now() - std::chrono::hours(1));
    }
    v1::Frame& frame = *(*reply.mutable_processes())[1].add_threads()->add_frames();
    frame.set_file((folder / name).string());
    frame.set_line(1);
    frame.set_user_code(name != "library.py");
  }
  AddSurroundings({target}, reply);
  fs::remove_all(folder);
  ASSERT_EQ(reply.sources_size(), 1);
  EXPECT_THAT(reply.sources(0).file(), testing::EndsWith("mine.py"));
}

}  // namespace
}  // namespace hangdog::agent
