#include "client/agent/evidence/source_context.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <filesystem>
#include <fstream>
#include <string>

namespace hangdog::agent {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::IsEmpty;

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

TEST(SourceContext, ReadsOnlyTheUsersSourceAsTheJobLoadedIt) {
  const fs::path folder = fs::path(testing::TempDir()) / "hangdog_source_context_test";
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
  AddSourceContext({target}, reply);
  fs::remove_all(folder);
  ASSERT_EQ(reply.sources_size(), 1);
  EXPECT_THAT(reply.sources(0).file(), testing::EndsWith("mine.py"));
}

}  // namespace
}  // namespace hangdog::agent
