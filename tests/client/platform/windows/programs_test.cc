// Starting programs: command lines, batch files, variables and exit codes.
#include <fstream>

#include "absl/strings/str_join.h"
#include "client/platform/subprocess.h"
#include "client/platform/windows/command_line.h"
#include "tests/client/platform/windows/fixture.h"

namespace hangdog::platform {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using Words = std::vector<std::string>;
using Programs = WindowsTest;

void ExpectToArrive(Words argv, const Words& words) {
  argv.insert(argv.end(), words.begin(), words.end());
  const ProgramResult result = RunProgram(argv).value();
  EXPECT_EQ(result.out, absl::StrJoin(words, "\n") + "\n") << result.err;
}

TEST(CommandLine, IsSplitAsTheCRuntimeDoes) {
  EXPECT_THAT(SplitCommandLine(R"("C:\a b\"p  "a b" c\\d "" e\"f "g\\" "h""i j" k\\\"l m\)"),
              ElementsAre(R"(C:\a b\p)", "a b", R"(c\\d)", "", R"(e"f)", R"(g\)", R"(h"i j)",
                          R"(k\"l)", R"(m\)"));
  EXPECT_THAT(SplitCommandLine(""), ElementsAre(""));
}

TEST(CommandLine, QuotesOnlyWhatNeedsIt) {
  EXPECT_EQ(JoinCommandLine({"p", R"(C:\a\)", R"(C:\a b\)", "", R"(\"x)"}),
            R"(p C:\a\ "C:\a b\\" "" "\\\"x")");
}

TEST_F(Programs, GetTheirArgumentsUnchanged) {
  ExpectToArrive({TEST_CHILD, "say"}, {"a b", "", R"("q")", R"(C:\a b\)", R"(\\"\)", "é犬🐕", "*",
                                       "%PATH%", "two\nlines", "a\tb"});
}

TEST_F(Programs, ABatchFileRunsNothingThatIsInItsArguments) {
  fs::copy_file(TEST_CHILD, folder() / "test_child.exe");
  const fs::path script = folder() / "a b.CMD";
  std::ofstream(script) << "@\"%~dp0test_child.exe\" say %*\n";
  ExpectToArrive({script.string()}, {"a b", "", "--lr=1,2", "a&whoami", "a|b>c", R"("&whoami&")",
                                     R"(C:\a b\)", "é犬"});
  EXPECT_TRUE(absl::IsInvalidArgument(RunProgram({script.string(), "a\nb"}).status()));
}

TEST_F(Programs, CmdTakesOnlyWholeOperatorsAndALoneWordForCode) {
  const std::string test_child = fs::absolute(TEST_CHILD).make_preferred().string();
  ExpectToArrive({"cmd", "/c", test_child, "say"}, {"a&b", "c d"});
  EXPECT_EQ(RunProgram({"cmd", "/c", test_child, "say", "&&", "exit", "4"}).value().exit.code, 4);
  EXPECT_EQ(RunProgram({"cmd", "/c", R"(echo "a b"& exit 5)"}).value().out, "\"a b\"\r\n");
}

TEST(CommandLine, KeepsCmdFromExpandingVariables) {
  EXPECT_EQ(JoinBatchCommandLine({"a.bat", "%OS%", "x"}).value(),
            R"(cmd.exe /d /v:off /s /c ""a.bat" "%HANGDOG_PERCENT%OS%HANGDOG_PERCENT%" x")");
}

TEST_F(Programs, AreFoundWithoutTheirExtension) {
  for (const char* name : {"tool", "tool.bat", "tool.exe", "train.py"}) {
    std::ofstream(folder() / name) << "text";
  }
  EXPECT_EQ(FindProgram((folder() / "tool").string()), folder() / "tool.exe");
  EXPECT_EQ(FindProgram((folder() / "tool.bat").string()), folder() / "tool.bat");
  EXPECT_FALSE(FindProgram((folder() / "train.py").string()));
  EXPECT_EQ(FindProgram("cmd").value().filename(), "cmd.exe");
  EXPECT_TRUE(absl::IsNotFound(RunProgram({"absent"}).status()));
  EXPECT_TRUE(absl::IsUnknown(RunProgram({(folder() / "train.py").string()}).status()));
}

TEST_F(Programs, GiveBothStreamsAndTheStatus) {
  const ProgramResult result = RunProgram({TEST_CHILD, "variable", "TEMP"},
                                          {.environment = {{"temp", "é犬"}}, .output_limit = 6})
                                   .value();
  EXPECT_EQ(result.out, "é犬\n");
  EXPECT_EQ(result.err, "012345");
  EXPECT_EQ(result.exit.code, 3);
}

TEST_F(Programs, ACrashAndATimeoutAreToldApart) {
  const ProgramResult crashed = RunProgram({TEST_CHILD, "crash"}).value();
  EXPECT_EQ(SignalName(crashed.exit.signal), "an access violation (0xC0000005)");
  EXPECT_FALSE(crashed.timed_out);
  EXPECT_TRUE(
      RunProgram({TEST_CHILD, "wait"}, {.timeout = absl::ZeroDuration()}).value().timed_out);
}

TEST_F(Programs, OneThatBecomesAnotherEndsAsThatDoes) {
  EXPECT_EQ(RunProgram({TEST_CHILD, "become", TEST_CHILD, "variable", "A"}).value().exit.code, 3);
  EXPECT_EQ(ToExitCode(RunProgram({TEST_CHILD, "become", TEST_CHILD, "crash"}).value().exit),
            0xC0000005);
}

TEST(ExitCodes, OnlyTheSystemsOwnAreCrashes) {
  for (const int code : {0, 1, 137, -1, -100, 0x10000}) EXPECT_EQ(FromExitCode(code).code, code);
  const auto name = [](uint32_t code) { return SignalName(FromExitCode(code).signal); };
  EXPECT_EQ(name(0xC0000409), "an abort (0xC0000409)");
  EXPECT_EQ(name(0xE06D7363), "an uncaught C++ exception (0xE06D7363)");
  EXPECT_EQ(name(0xC0000ABC), "a Windows error (0xC0000ABC)");
}

}  // namespace
}  // namespace hangdog::platform
