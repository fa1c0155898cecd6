// The job, and looking at the processes in it.
#include <fstream>

#include "client/platform/job_control.h"
#include "client/platform/memory.h"
#include "client/platform/process.h"
#include "client/platform/system.h"
#include "client/platform/unwind.h"
#include "client/platform/windows/win32.h"
#include "tests/client/platform/windows/fixture.h"

namespace hangdog::platform {
namespace {

namespace fs = std::filesystem;
using testing::Contains;
using testing::Field;
using testing::HasSubstr;
using Jobs = WindowsTest;
using Processes = WindowsTest;

Pid ParentOf(Pid pid) { return ProcessHandle::Open(pid)->Read()->parent; }

TEST_F(Jobs, AnOrphanStaysInTheJobAndEndsWithTheSupervisor) {
  const Pid orphan =
      StartForPid({TEST_CHILD, "supervise", TEST_CHILD, "abandon", TEST_CHILD, "wait"});
  const auto process = ProcessHandle::Open(orphan);
  ASSERT_TRUE(Eventually([&] { return ParentOf(orphan) == 0; }));
  Pid supervisor = 0;
  for (const Pid child : ListChildren(CurrentPid())) {
    if (ProcessHandle::Open(child)->Read()->name == "test_child.exe") supervisor = child;
  }
  EXPECT_THAT(ListDescendants(supervisor), Contains(orphan));
  EXPECT_TRUE(IsWithin(orphan, supervisor));
  EXPECT_FALSE(IsWithin(CurrentPid(), supervisor));

  ProcessHandle::Open(supervisor)->Kill();
  EXPECT_TRUE(Eventually([&] { return process->Exit().has_value(); }));
}

TEST_F(Jobs, AProcessMayBreakAway) {
  EXPECT_EQ(Start({TEST_CHILD, "supervise", TEST_CHILD, "break-away"}), "escaped");
}

// Starts a supervisor that leaves in the given way, once its command has written its pid.
class SupervisorExits : public WindowsTest {
 protected:
  bool JobOutlives(const std::string& exit) {
    const Pid pid = StartForPid({TEST_CHILD, "supervise-until", exit, TEST_CHILD, "wait"});
    const auto command = ProcessHandle::Open(pid);
    const Pid supervisor = ParentOf(pid);
    const std::unique_ptr<JobGuard> guard = JobGuard::Open(supervisor);
    if (exit == "release" || exit == "stay") {
      ProcessHandle::Open(supervisor)->Kill();
    } else {
      const Handle event(CreateEventW(nullptr, TRUE, FALSE, L"test-child-may-exit"));
      SetEvent(event.get());
      const auto process = ProcessHandle::Open(supervisor);
      EXPECT_TRUE(Eventually([&] { return process->Exit().has_value(); }));
      ResetEvent(event.get());
    }
    const bool outlives = guard->JobOutlivesSupervisor();
    EXPECT_TRUE(Eventually([&] { return command->Exit().has_value() != outlives; }));
    command->Kill();
    return outlives;
  }
};

TEST_F(SupervisorExits, AndTheJobEndsOnlyIfItWasKilled) {
  EXPECT_FALSE(JobOutlives("stay"));
  EXPECT_TRUE(JobOutlives("release"));
  EXPECT_TRUE(JobOutlives("return"));
  EXPECT_TRUE(JobOutlives("crash"));
}

TEST_F(Jobs, TheAgentsLinesComeBeforeItsExit) {
  const std::unique_ptr<JobControl> control = JobControl::Create().value();
  const Pid agent = control->StartAgent({TEST_CHILD, "echo"}).value();
  // More than a pipe holds, in both directions.
  const std::string large(200'000, 'x');
  control->TellAgent(large);
  std::vector<JobEvent> events;
  const auto await = [&](size_t count) {
    return Eventually([&] {
      std::ranges::copy(control->Wait(absl::ZeroDuration()), std::back_inserter(events));
      control->TellAgent("");
      std::erase_if(events, [](const JobEvent& event) {
        return std::holds_alternative<AgentLine>(event) && std::get<AgentLine>(event).text.empty();
      });
      return events.size() >= count;
    });
  };
  ASSERT_TRUE(await(1));
  control->TellAgent("bye");
  ASSERT_TRUE(await(3));
  EXPECT_TRUE(std::get<AgentLine>(events[0]).text == large);
  EXPECT_EQ(std::get<AgentLine>(events[1]).text, "bye");
  EXPECT_EQ(std::get<ExitEvent>(events[2]).pid, agent);
  EXPECT_TRUE(control->ListJob().empty());
}

TEST_F(Processes, OnlyOneThatSpinsUsesCpu) {
  const auto spinner = ProcessHandle::Open(StartForPid({TEST_CHILD, "spin"}));
  const auto sleeper = ProcessHandle::Open(StartForPid({TEST_CHILD, "wait"}));
  const absl::Duration slept = sleeper->Read()->usage.cpu;
  const absl::Duration spun = spinner->Read()->usage.cpu;
  ProcessInfo info;
  ASSERT_TRUE(Eventually([&] {
    info = spinner->Read().value();
    return info.usage.cpu - spun > absl::Milliseconds(300);
  }));
  EXPECT_GT(ReadThreadUsage(info.pid, info.main_thread).value().cpu, absl::Milliseconds(250));
  EXPECT_LT(sleeper->Read()->usage.cpu - slept, absl::Milliseconds(100));
  EXPECT_EQ(info.parent, CurrentPid());
  EXPECT_EQ(info.main_thread, MainThread(info.pid));
}

TEST_F(Processes, OneThatSleepsIsInNoWrite) {
  EXPECT_THAT(ListStorageWaits(StartForPid({TEST_CHILD, "wait"}), {}), testing::IsEmpty());
}

TEST_F(Processes, FiguresThatWineMakesUpAreAbsentThere) {
  const bool real = !UnderWine();
  EXPECT_EQ(ProcessHandle::Open(CurrentPid())->Read()->usage.io_bytes.has_value(), real);
  EXPECT_EQ(ReadPrivateBytes(CurrentPid()).has_value(), real);
  EXPECT_EQ(ReadMemoryStats().commit.has_value(), real);
}

TEST_F(Processes, OneThatIsSuspendedCanBeKilled) {
  const auto process = ProcessHandle::Open(StartForPid({TEST_CHILD, "wait"}));
  EXPECT_FALSE(process->Exit());
  process->Suspend();
  process->Kill();
  ASSERT_TRUE(Eventually([&] { return process->Read()->state == RunState::kExited; }));
  EXPECT_EQ(process->Exit().value().code, 137);
  EXPECT_EQ(ProcessHandle::Open(-4), nullptr);
}

TEST_F(Processes, OneWithAProbeCanBeInterrupted) {
  const auto process =
      ProcessHandle::Open(StartForPid({TEST_CHILD, "await-interrupt", folder().string()}));
  process->Interrupt();
  ASSERT_TRUE(Eventually([&] { return process->Exit().has_value(); }));
  EXPECT_EQ(process->Exit()->code, 42);
}

TEST_F(Processes, OneIsKnownByTheStubOfItsVenv) {
  const fs::path stub = folder() / "Scripts" / "python.exe";
  fs::create_directory(stub.parent_path());
  fs::copy_file(TEST_CHILD, stub);
  const Pid outside_venv = StartForPid({stub.string(), "start", TEST_CHILD, "wait"});
  EXPECT_EQ(StartedAs(outside_venv), outside_venv);

  std::ofstream(folder() / "pyvenv.cfg") << "home = elsewhere";
  const Pid in_venv = StartForPid({stub.string(), "start", TEST_CHILD, "wait"});
  EXPECT_EQ(StartedAs(in_venv), ParentOf(in_venv));
}

TEST_F(Processes, TheirNativeStacksCanBeRead) {
  const Pid pid = StartForPid({TEST_CHILD, "wait"});
  std::vector<NativeThread> threads;
  const auto sleeps = Field(&NativeFrame::function, HasSubstr("Sleep"));
  EXPECT_TRUE(Eventually([&] {
    threads = UnwindThreads(pid).value();
    return testing::Value(threads.at(0).frames, Contains(sleeps));
  }));
  EXPECT_EQ(threads[0].id, MainThread(pid));
  EXPECT_THAT(threads[0].frames,
              Contains(Field(&NativeFrame::library, HasSubstr("test_child.exe"))));
}

}  // namespace
}  // namespace hangdog::platform
