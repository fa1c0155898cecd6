// Files, the probe's ring, sockets and page files.
#include <cerrno>
#include <fstream>

#include "client/platform/files.h"
#include "client/platform/network.h"
#include "client/platform/socket.h"
#include "client/platform/windows/page_files.h"
#include "client/rank/probe/layout.h"
#include "tests/client/platform/windows/fixture.h"
#include "tests/client/platform/windows/probe_library.h"

namespace hangdog::platform {
namespace {

namespace fs = std::filesystem;
using Files = WindowsTest;
using Probe = WindowsTest;

constexpr uint64_t kGb = uint64_t{1} << 30;

TEST_F(Files, ANarrowNameIsUtf8Everywhere) {
  const std::string name = folder().string() + "\\é犬🐕.txt";
  EXPECT_EQ(fs::path(name).filename().native(), L"é犬🐕.txt");
  std::ofstream(name, std::ios::binary) << "a\r\n\x1A";
  EXPECT_EQ(ReadFile(name), "a\r\n\x1A");
  EXPECT_EQ(ReadFile(name, 1), "a");
  EXPECT_FALSE(ReadFile(folder()));
  EXPECT_EQ(ExecutablePath().filename(), "client_platform_windows_test.exe");
}

TEST_F(Files, ASweepRemovesOnlyTheFoldersWhoseOwnerHasDied) {
  auto live = OwnedFolder::Create(folder(), "run-").value();
  const fs::path live_path = live->path();
  for (const char* name : {"run-dead/a/b", "run-unmarked", "other"}) {
    fs::create_directories(folder() / name);
  }
  for (const char* name : {"run-dead", "other"}) std::ofstream(folder() / name / ".owner") << 1;

  {
    const std::ofstream still_open(folder() / "run-dead" / "1.trace");
    OwnedFolder::Sweep(folder(), "run-");
    EXPECT_TRUE(fs::exists(folder() / "run-dead" / ".owner"));
  }
  OwnedFolder::Sweep(folder(), "run-");
  EXPECT_FALSE(fs::exists(folder() / "run-dead"));
  EXPECT_TRUE(fs::exists(folder() / "run-unmarked"));
  EXPECT_TRUE(fs::exists(folder() / "other"));
  EXPECT_EQ(OwnedFolder::OwnerOf(live_path), CurrentPid());
  EXPECT_FALSE(OwnedFolder::OwnerOf(folder() / "other"));
  live.reset();
  EXPECT_FALSE(fs::exists(live_path));
}

std::unique_ptr<MappedFile> MapRing(const fs::path& folder) {
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (entry.path().extension() == probe::kFileSuffix) return MappedFile::Open(entry).value();
  }
  return nullptr;
}

TEST_F(Probe, WritesWhatTheAgentMaps) {
  auto* open = ProbeFunction<decltype(hangdog_probe_open)>("hangdog_probe_open");
  EXPECT_EQ(open((folder() / "absent").string().c_str(), 1024), ENOENT);
  ASSERT_EQ(open(folder().string().c_str(), 1024), 0);
  const std::unique_ptr<MappedFile> file = MapRing(folder());
  ASSERT_NE(file, nullptr);
  auto* header = reinterpret_cast<probe::Header*>(file->bytes().data());
  EXPECT_EQ(header->pid, CurrentPid());
  EXPECT_EQ(file->bytes().size(), probe::FileSize(header->note_slots + probe::kEventSlots));

  const absl::Time before = MonotonicNow();
  ProbeFunction<decltype(hangdog_probe_note)>("hangdog_probe_note")("{}", 2);
  const probe::Slot& slot = probe::NoteSlots(header, header->note_slots)[0];
  EXPECT_EQ(std::string(slot.payload.data(), slot.size), "{}");
  EXPECT_GE(absl::FromUnixNanos(slot.time_ns), before);
  EXPECT_LE(absl::FromUnixNanos(slot.time_ns), MonotonicNow());

  header->stack_requests = 7;
  EXPECT_EQ(ProbeFunction<decltype(hangdog_probe_tick)>("hangdog_probe_tick")(0, 0), 7);
  ProbeFunction<decltype(hangdog_probe_close)>("hangdog_probe_close")();
}

TEST_F(Probe, BeatsAndItsRingOutlivesItsProcess) {
  const Pid pid = StartForPid({TEST_CHILD, "await-interrupt", folder().string()});
  const std::unique_ptr<MappedFile> file = MapRing(folder());
  ASSERT_NE(file, nullptr);
  const auto* header = reinterpret_cast<probe::Header*>(file->bytes().data());
  const int64_t now = absl::ToUnixNanos(MonotonicNow());
  EXPECT_TRUE(Eventually([&] { return header->heartbeat_ns > now; }));
  EXPECT_NE(header->heartbeat_thread, MainThread(pid));

  const auto process = ProcessHandle::Open(pid);
  process->Kill();
  ASSERT_TRUE(Eventually([&] { return process->Exit().has_value(); }));
  EXPECT_EQ(header->pid, pid);
}

TEST(Sockets, AListenerIsFoundAndReached) {
  const int port = FreeLoopbackPort().value();
  EXPECT_TRUE(TryBindingPort(port).ok());
  EXPECT_TRUE(absl::IsNotFound(LoopbackClient::Connect(port, absl::Seconds(30)).status()));

  const Socket listener;
  ASSERT_EQ(listener.Bind(port), 0);
  ASSERT_EQ(listen(listener.get(), 1), 0);
  // Wine does not always know the owner.
  EXPECT_THAT(FindListener(port).value(), testing::AnyOf(CurrentPid(), 0));
  EXPECT_TRUE(absl::IsAlreadyExists(TryBindingPort(port)));

  const auto client = LoopbackClient::Connect(port, absl::Seconds(30)).value();
  const SOCKET peer = accept(listener.get(), nullptr, nullptr);
  send(peer, "hi", 2, 0);
  closesocket(peer);
  EXPECT_EQ(client->Receive().value(), "hi");
  EXPECT_EQ(client->Receive().value(), "");
  EXPECT_TRUE(ResolveName("localhost", absl::Seconds(30)).value().local);
}

TEST(PageFiles, GrowAsFarAsTheirSettingAndTheirDiskAllow) {
  const auto room = [](const std::vector<std::string>& settings, uint64_t ram) {
    const PageFiles files = {
        .settings = settings,
        .volumes = {{'C', {1000 * kGb, 500 * kGb, 2 * kGb}}, {'D', {1000 * kGb, 5 * kGb, kGb}}}};
    return RoomToGrow(files, ram * kGb) / kGb;
  };
  EXPECT_EQ(room({R"(?:\pagefile.sys)"}, 16), 48 - 2);
  EXPECT_EQ(room({R"(?:\pagefile.sys)"}, 1), 4 - 2);
  EXPECT_EQ(room({R"(c:\pagefile.sys 0 0)"}, 256), 125 - 2);
  EXPECT_EQ(room({R"(c:\pagefile.sys 2048 2048)"}, 16), 0);
  EXPECT_EQ(room({R"(c:\pagefile.sys 2048 8192)", R"(d:\pagefile.sys 0 0)"}, 16), 6 + 5);
  EXPECT_EQ(room({R"(e:\pagefile.sys 0 0)"}, 16), 0);
  EXPECT_EQ(room({}, 16), 0);
}

}  // namespace
}  // namespace hangdog::platform
