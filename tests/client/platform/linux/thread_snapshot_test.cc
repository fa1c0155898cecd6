#include "client/platform/linux/thread_snapshot.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <memory>
#include <set>
#include <thread>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace hangdog::platform {
namespace {

class SnapshotOfAProcess : public testing::Test {
 protected:
  void SetUp() override {
    child = fork();
    ASSERT_GE(child, 0);
    if (child == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      while (true) poll(nullptr, 0, -1);
    }
    handle = ProcessHandle::Open(child);
  }

  void TearDown() override {
    if (child <= 0) return;
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
  }

  // The states that are read while another thread takes snapshots.
  std::set<RunState> StatesMeanwhile() {
    std::set<RunState> states = {handle->Read().value_or(ProcessInfo()).state};
    std::atomic<bool> done = false;
    const std::jthread snapshots([&] {
      for (int i = 0; i < 200; ++i) SnapshotThreads(child, 0);
      done = true;
    });
    while (!done) states.insert(handle->Read().value_or(ProcessInfo()).state);
    return states;
  }

  Pid child = 0;
  std::unique_ptr<ProcessHandle> handle;
};

TEST_F(SnapshotOfAProcess, IsNotTakenForADebugger) {
  EXPECT_THAT(StatesMeanwhile(), testing::IsSubsetOf({RunState::kRunning, RunState::kSleeping}));
}

TEST_F(SnapshotOfAProcess, DoesNotHideAStop) {
  kill(child, SIGSTOP);
  waitpid(child, nullptr, WUNTRACED);
  EXPECT_THAT(StatesMeanwhile(), testing::ElementsAre(RunState::kStopped));
}

TEST_F(SnapshotOfAProcess, DoesNotHideADebuggerThatComesLater) {
  StatesMeanwhile();
  ASSERT_EQ(ptrace(PTRACE_ATTACH, child, nullptr, nullptr), 0);
  waitpid(child, nullptr, 0);
  EXPECT_THAT(StatesMeanwhile(), testing::ElementsAre(RunState::kTraced));
}

}  // namespace
}  // namespace hangdog::platform
