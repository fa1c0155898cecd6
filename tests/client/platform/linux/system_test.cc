#include <fstream>
#include <string>

#include "client/platform/channels.h"
#include "client/platform/files.h"
#include "client/platform/linux/posix.h"
#include "client/platform/linux/procfs.h"
#include "client/platform/subprocess.h"
#include "gtest/gtest.h"

namespace hangdog::platform {
namespace {

namespace fs = std::filesystem;

class WithFolder : public testing::Test {
 protected:
  const fs::path& folder() const { return folder_->path(); }

 private:
  std::unique_ptr<OwnedFolder> folder_ = OwnedFolder::Create(testing::TempDir(), "test-").value();
};
using Procfs = WithFolder;
using Folders = WithFolder;

TEST_F(Procfs, ANameWithBracketsDoesNotShiftTheFields) {
  std::ofstream(folder() / "stat") << "12 (a) R (b) S 7 0 0 0 0 0 0 0 0 0 0 0 0 0 20 0 3 0 99 0 42";
  const procfs::Stat stat = procfs::ReadStat(folder() / "stat").value();
  EXPECT_EQ(stat.name, "a) R (b");
  EXPECT_EQ(stat.state, 'S');
  EXPECT_EQ(stat.parent, 7);
  EXPECT_EQ(stat.threads, 3);
  EXPECT_EQ(stat.start_ticks, 99);
  EXPECT_FALSE(procfs::ReadStat(folder() / "absent"));
}

TEST_F(Procfs, OnlyASocketHasASocketInode) {
  EXPECT_EQ(procfs::SocketInode("socket:[8]"), 8);
  EXPECT_FALSE(procfs::SocketInode("pipe:[8]"));
  EXPECT_FALSE(procfs::SocketInode("socket:[8] (deleted)"));
}

TEST_F(Folders, ASweepRemovesOnlyThoseWhoseOwnerHasDied) {
  auto live = OwnedFolder::Create(folder(), "run-").value();
  const fs::path live_path = live->path();
  for (const char* name : {"run-dead", "run-unmarked", "other"}) {
    fs::create_directory(folder() / name);
  }
  for (const char* name : {"run-dead", "other"}) std::ofstream(folder() / name / ".owner") << 1;

  OwnedFolder::Sweep(folder(), "run-");
  EXPECT_FALSE(fs::exists(folder() / "run-dead"));
  EXPECT_TRUE(fs::exists(folder() / "run-unmarked"));
  EXPECT_TRUE(fs::exists(folder() / "other"));
  EXPECT_EQ(OwnedFolder::OwnerOf(live_path), CurrentPid());
  EXPECT_FALSE(OwnedFolder::OwnerOf(folder() / "other"));
  live.reset();
  EXPECT_FALSE(fs::exists(live_path));
}

TEST(RunProgram, GivesBothStreamsAndTheStatus) {
  const ProgramResult result =
      RunProgram({"sh", "-c", "cat; echo $WORD; echo 0123456789 >&2; exit 3"},
                 {.environment = {{"WORD", "hi"}}, .output_limit = 4})
          .value();
  EXPECT_EQ(result.out, "hi\n");
  EXPECT_EQ(result.err, "0123");
  EXPECT_EQ(result.exit.code, 3);
  EXPECT_FALSE(result.ok());
}

TEST(RunProgram, TellsASignalATimeoutAndAMissingProgramApart) {
  const ProgramResult killed = RunProgram({"sh", "-c", "kill $$"}).value();
  EXPECT_EQ(SignalName(killed.exit.signal), "SIGTERM");
  EXPECT_FALSE(killed.timed_out);
  EXPECT_TRUE(RunProgram({"sleep", "60"}, {.timeout = absl::ZeroDuration()}).value().timed_out);
  EXPECT_TRUE(absl::IsNotFound(RunProgram({"/nonexistent/program"}).status()));
}

TEST(LineStream, ALineLargerThanThePipeArrivesWholeWithoutBlocking) {
  Pipe pipe = Pipe::Create().value();
  LineStream stream(pipe.reader.get(), pipe.writer.get());
  const std::string large(200'000, 'x');
  stream.WriteLine(large);
  stream.WriteLine("next");
  std::optional<std::string> line;
  for (int tries = 0; tries < 1000 && !line; ++tries) line = stream.ReadLine(absl::ZeroDuration());
  EXPECT_TRUE(line == large);
  EXPECT_EQ(stream.ReadLine(absl::ZeroDuration()), "next");
  EXPECT_FALSE(stream.closed());
  pipe.writer.Close();
  EXPECT_FALSE(stream.ReadLine(absl::InfiniteDuration()));
  EXPECT_TRUE(stream.closed());
}

TEST(WriteNonBlocking, AReaderThatHasGoneRaisesNoSignal) {
  Pipe pipe = Pipe::Create().value();
  pipe.reader.Close();
  EXPECT_EQ(WriteNonBlocking(pipe.writer.get(), "lost"), -1);
}

}  // namespace
}  // namespace hangdog::platform
