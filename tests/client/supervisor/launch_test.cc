#include <string>

#include "client/platform/system.h"
#include "client/supervisor/duration.h"
#include "client/supervisor/messages.h"
#include "common/base/print.h"
#include "gtest/gtest.h"

namespace hangdog::supervisor {
namespace {

TEST(ParseDuration, ReadsWhatPeopleType) {
  EXPECT_EQ(ParseDuration("10"), absl::Seconds(10));
  EXPECT_EQ(ParseDuration("250ms"), absl::Milliseconds(250));
  EXPECT_EQ(ParseDuration("1.5m"), absl::Seconds(90));
  EXPECT_EQ(ParseDuration(" 5 Min "), absl::Minutes(5));
  EXPECT_EQ(ParseDuration("1h 30m"), absl::Minutes(90));
  EXPECT_EQ(ParseDuration("2 days"), absl::Hours(48));
  EXPECT_EQ(ParseDuration("1d12h"), absl::Hours(36));
  EXPECT_EQ(ParseDuration("12h1d"), absl::Hours(36));
  EXPECT_EQ(ParseDuration("1 hour 5 secs"), absl::Seconds(3605));
  EXPECT_EQ(ParseDuration("never"), absl::InfiniteDuration());
}

TEST(ParseDuration, RefusesAllElse) {
  for (const char* text : {"", "0", "0s", "-5s", "s", ".", "1.2.3s", "1h30", "5 weeks", "nan",
                           "1 0s", "0d", "1d5", "5d-1h", "5 minss"}) {
    EXPECT_FALSE(ParseDuration(text)) << text;
  }
}

TEST(ParseDuration, ReadsBackWhatIsFormatted) {
  for (const absl::Duration duration : {absl::Nanoseconds(7), absl::Microseconds(1500),
                                        absl::Seconds(3725.5), absl::InfiniteDuration()}) {
    EXPECT_EQ(ParseDuration(absl::FormatDuration(duration)), duration);
  }
}

std::string MessageForMissing(const std::string& name) {
  return ExplainStartFailure({name}, absl::NotFoundError("not found")).message;
}

TEST(StartFailure, HasTheStatusThatAShellWouldGive) {
  EXPECT_EQ(ExplainStartFailure({"absent"}, absl::NotFoundError("")).exit_status, 127);
  EXPECT_EQ(ExplainStartFailure({"absent"}, absl::PermissionDeniedError("")).exit_status, 126);
}

TEST(StartFailure, NamesTheFixForEachMistake) {
  EXPECT_EQ(MessageForMissing("train.py"),
            "not found; put python in front: hangdog run -- python train.py");
  EXPECT_EQ(MessageForMissing("make all"), "not found; write the command without quotes around it");
  EXPECT_EQ(MessageForMissing("A=1"),
            platform::kWindows
                ? "not found; set variables before you start hangdog"
                : "not found; set variables in front of hangdog: A=1 hangdog run -- ...");
  EXPECT_EQ(MessageForMissing("."), "not found; it is a folder; name a program");
  EXPECT_EQ(MessageForMissing("pyhton"), "not found; check the spelling, or give its full path");
}

#ifdef _WIN32
TEST(StartFailure, KnowsTheHabitsOfWindows) {
  EXPECT_EQ(MessageForMissing("a.ps1"), "not found; write: hangdog run -- powershell -File a.ps1");
  EXPECT_EQ(MessageForMissing("dir"),
            "not found; it is part of cmd: hangdog run -- cmd /c dir ...");
  EXPECT_EQ(MessageForMissing(R"(C:\My Tools\a.exe)"), "not found; check the spelling of the path");
}
#endif

TEST(Printable, KeepsTextAndDropsControlCharacters) {
  EXPECT_EQ(Printable("café\n\x1b[2J"), "café??[2J");
}

}  // namespace
}  // namespace hangdog::supervisor
