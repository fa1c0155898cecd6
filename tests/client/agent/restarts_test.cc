// The agent between two attempts, on a system that is all in memory.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/substitute.h"
#include "tests/client/agent/fakes.h"

namespace hangdog::agent {
namespace {

// A command that is a rank itself, under a coordinator that restarts any host that is ready.
class RestartsTest : public testing::Test {
 protected:
  static constexpr Pid kCommand = 100;
  static constexpr Pid kOther = 101;

  void StartAgent() { agent.emplace(options, system, link, announcer); }
  void StartCommand(const char* store = "tcp://head:1") {
    if (!agent) StartAgent();
    agent->HandleLine(absl::StrCat("command ", kCommand));
    StartPython(kCommand, FakeSystem::kRoot);
    Note(kCommand, absl::Substitute(R"({"joining": {"world_size": 1, "store": "$0"}})", store));
    if (ranks_meet) Note(kCommand, R"({"joined": true})");
  }
  void StartPython(Pid pid, Pid parent) {
    system.OpenProbe(system.Start(pid, parent));
    Note(pid, absl::Substitute(R"({"hello": {"parent_pid": $0}})", parent));
  }
  void StartChild(const char* fields) {
    StartPython(kOther, kCommand);
    Note(kCommand, absl::Substitute(R"({"child_started": {"pid": $0, $1}})", kOther, fields));
  }
  void Note(Pid pid, std::string_view json) { system.Note(system.process(pid), json); }
  void Reap(Pid pid) {
    system.process(pid).Exit({.code = 1});
    system.process(pid).reaped = true;
  }
  void ExitCommand(int status = 1) {
    RunFor(1);
    Reap(kCommand);
    agent->HandleLine(absl::StrCat("finish ", status));
  }

  // Returns whether the agent goes on.
  bool RunFor(int seconds) {
    for (int step = 0; step < 5 * seconds; ++step) {
      system.now += absl::Milliseconds(200);
      if (!agent->Step()) return false;
    }
    return true;
  }
  bool Told(const char* line) const { return std::ranges::count(system.told_parent, line) == 1; }
  bool Said(const char* text) const {
    return std::ranges::count_if(announcer.lines, testing::Matches(testing::HasSubstr(text))) == 1;
  }
  bool WasKilled(Pid pid) const {
    return testing::Value(system.signals, testing::Contains(testing::Pair("kill", pid)));
  }

  static std::string StoreWith(const std::string& value) {
    return std::string("\2\0\0\0/k\1\0\0\0", 10) + value;
  }

  FakeSystem system;
  FakeAnnouncer announcer;
  v1::WatchRequest report;
  v1::RunAction action = v1::RUN_ACTION_START;
  int next_count = 1;
  bool reachable = true;
  bool ranks_meet = true;
  bool has_summary = false;
  FakeLink link{[this](const v1::WatchRequest& sent) -> CoordinatorLink::Answer {
    if (!reachable) return absl::UnavailableError("gone");
    report = sent;
    v1::WatchResponse response;
    response.mutable_run()->set_action(action);
    response.mutable_run()->set_restart_count(next_count);
    if (has_summary) response.mutable_run()->mutable_summary()->add_attempts();
    return response;
  }};
  AgentOptions options = {.run_dir = "run", .root_pid = FakeSystem::kRoot, .max_restarts = 3};
  std::optional<Agent> agent;
};

TEST_F(RestartsTest, StartsOnceAndReportsNothingOfTheLastAttempt) {
  StartCommand();
  StartChild(R"("ends_with_parent": false)");
  EXPECT_TRUE(Told("start 0"));
  ExitCommand();
  ASSERT_TRUE(RunFor(1));
  EXPECT_TRUE(Told("start 1"));
  EXPECT_FALSE(WasKilled(kOther));
  EXPECT_EQ(report.run().phase(), v1::RUN_PHASE_RUNNING);
  EXPECT_EQ(report.run().restart_count(), 1);
  EXPECT_EQ(report.processes_size(), 0);
}

TEST_F(RestartsTest, ACommandThatFinishedUnderAnEarlierAgentIsNotRunEvenWithNoCoordinator) {
  options.has_other_hosts = has_summary = true;
  action = v1::RUN_ACTION_UNSPECIFIED;
  StartAgent();
  ASSERT_TRUE(RunFor(60));
  EXPECT_TRUE(Said("has finished here already"));
  EXPECT_TRUE(Told("finished 0"));
  EXPECT_EQ(report.run().phase(), v1::RUN_PHASE_READY);
  // As from a coordinator that has lost its state.
  action = v1::RUN_ACTION_START;
  next_count = 0;
  ASSERT_TRUE(RunFor(5));
  reachable = false;
  EXPECT_FALSE(RunFor(60));
  EXPECT_FALSE(Told("start 0"));
}

TEST_F(RestartsTest, WatchesAProcessOfTheLastAttemptOnceItBeginsToTrain) {
  StartCommand();
  StartChild(R"("ends_with_parent": false)");
  ExitCommand();
  RunFor(1);
  ASSERT_TRUE(Told("start 1"));
  Note(kOther, R"({"joining": {"world_size": 1}})");
  RunFor(1);
  ASSERT_EQ(report.processes_size(), 1);
  EXPECT_EQ(report.processes(0).pid(), kOther);
}

TEST_F(RestartsTest, WaitsForARankHoweverLongAndDoesNotEndIt) {
  StartCommand();
  StartPython(kOther, FakeSystem::kRoot);
  Note(kOther, R"({"joining": {"rank": 1, "world_size": 2}})");
  ExitCommand();
  ASSERT_TRUE(RunFor(100));
  EXPECT_EQ(report.run().phase(), v1::RUN_PHASE_EXITED);
  EXPECT_FALSE(WasKilled(kOther) || Told("start 1"));
  Reap(kOther);
  RunFor(1);
  EXPECT_TRUE(Told("start 1"));
}

TEST_F(RestartsTest, WaitsForAChildAtWorkIfTheRanksHadNotAllMet) {
  ranks_meet = false;
  StartCommand();
  StartChild(R"("ends_with_parent": false)");
  ExitCommand();
  for (int second = 0; second < 100; ++second) {
    system.process(kOther).info.usage.cpu += absl::Milliseconds(500);
    RunFor(1);
  }
  EXPECT_FALSE(WasKilled(kOther) || Told("start 1"));
  EXPECT_TRUE(Said("a rank that is still starting"));
  RunFor(6);
  EXPECT_TRUE(Told("start 1"));
}

TEST_F(RestartsTest, EndsADeadRanksWorkerAndWaitsForItsExit) {
  StartCommand();
  StartChild(R"("worker": true)");
  ExitCommand();
  RunFor(1);
  EXPECT_TRUE(WasKilled(kOther));
  EXPECT_FALSE(Told("start 1"));
  Reap(kOther);
  RunFor(1);
  EXPECT_TRUE(Told("start 1"));
}

TEST_F(RestartsTest, ObserveOnlyEndsNoWorker) {
  options.watch.set_observe_only(true);
  StartCommand();
  StartChild(R"("worker": true)");
  ExitCommand();
  RunFor(5);
  EXPECT_FALSE(WasKilled(kOther));
  EXPECT_TRUE(Said("a worker of the last attempt"));
}

TEST_F(RestartsTest, WaitsForAChildThatSavesHoweverLong) {
  StartCommand();
  StartChild(R"("ends_with_parent": true)");
  const auto save_for = [&](int seconds) {
    for (int second = 0; second < seconds; ++second) {
      platform::Writes& writes = *system.process(kOther).info.usage.writes;
      ++writes.calls;
      writes.stored_bytes = writes.bytes += 1 << 20;
      RunFor(1);
    }
  };
  save_for(2);
  ExitCommand();
  save_for(100);
  EXPECT_FALSE(WasKilled(kOther) || Told("start 1"));
  EXPECT_TRUE(Said("is saving"));
  RunFor(15);
  EXPECT_TRUE(WasKilled(kOther));
}

TEST_F(RestartsTest, WaitsAMinuteForItsPort) {
  StartCommand();
  system.listeners[1] = 0;
  ExitCommand();
  RunFor(59);
  EXPECT_FALSE(Told("start 1"));
  EXPECT_TRUE(Said("attempt waits for port 1"));
  RunFor(2);
  EXPECT_TRUE(Told("start 1"));
  EXPECT_TRUE(Said("no longer waits for port 1"));
}

TEST_F(RestartsTest, WaitsForAProcessThatHoldsAGpu) {
  StartCommand();
  StartChild(R"("ends_with_parent": false)");
  Note(kOther, R"({"gpu_use": {"ordinal": 0}})");
  ExitCommand();
  RunFor(10);
  EXPECT_TRUE(Said("holds a GPU"));
  EXPECT_FALSE(WasKilled(kOther) || Told("start 1"));
}

TEST_F(RestartsTest, RemovesAStaleStoreOnlyWhenItRestarts) {
  action = v1::RUN_ACTION_UNSPECIFIED;
  system.files["/s"] = StoreWith("a");
  StartCommand("file:///s");
  ExitCommand();
  RunFor(1);
  EXPECT_TRUE(system.files.contains("/s"));
  action = v1::RUN_ACTION_START;
  RunFor(1);
  EXPECT_FALSE(system.files.contains("/s"));
}

TEST_F(RestartsTest, LeavesAStoreThatAnotherHostHasBegunAnew) {
  action = v1::RUN_ACTION_UNSPECIFIED;
  system.files["/s"] = StoreWith("a");
  StartCommand("file:///s");
  ExitCommand();
  RunFor(1);
  system.files["/s"] = StoreWith("b");
  action = v1::RUN_ACTION_START;
  RunFor(1);
  EXPECT_TRUE(Told("start 1") && system.files.contains("/s"));
}

TEST_F(RestartsTest, LeavesAFileThatWasNamedAsAStoreButIsNone) {
  system.files["/model.pt"] = "PK\3\4 archive/data.pkl";
  StartCommand("file:///model.pt");
  ExitCommand();
  RunFor(1);
  EXPECT_TRUE(Told("start 1") && system.files.contains("/model.pt"));
}

TEST_F(RestartsTest, NoOrderStartsAJobThatHasHadASignal) {
  StartCommand();
  agent->HandleLine("interrupted");
  RunFor(60);
  ExitCommand();
  EXPECT_FALSE(RunFor(1));
  EXPECT_FALSE(Told("start 1"));
  EXPECT_TRUE(report.last() && report.run().interrupted());
}

TEST_F(RestartsTest, ACommandThatWasSentSigtermItselfIsNotRestarted) {
  system.signal_names = {{9, "SIGKILL"}, {15, "SIGTERM"}};
  StartCommand();
  RunFor(1);
  Reap(kCommand);
  agent->HandleLine(absl::StrCat("reaped ", kCommand, " 0 9"));
  agent->HandleLine("finish 137");
  RunFor(1);
  ASSERT_TRUE(Told("start 1"));
  next_count = 2;
  agent->HandleLine(absl::StrCat("command ", kOther));
  agent->HandleLine(absl::StrCat("reaped ", kOther, " 0 15"));
  agent->HandleLine("finish 143");
  EXPECT_FALSE(RunFor(2));
  EXPECT_FALSE(Told("start 2"));
  EXPECT_TRUE(Said("told to stop by a signal") && report.run().interrupted());
}

TEST_F(RestartsTest, NorIsATorchrunThatWas) {
  StartCommand();
  Note(kCommand, R"({"ending": {"exception": {"type": "SignalException"}}})");
  ExitCommand();
  EXPECT_FALSE(RunFor(1));
  EXPECT_FALSE(Told("start 1"));
}

TEST_F(RestartsTest, StaysAfterASuccessUntilItIsToldToExit) {
  action = v1::RUN_ACTION_UNSPECIFIED;
  StartCommand();
  ExitCommand(0);
  ASSERT_TRUE(RunFor(100));
  action = v1::RUN_ACTION_EXIT;
  EXPECT_FALSE(RunFor(1));
  EXPECT_TRUE(Told("final"));
}

TEST_F(RestartsTest, AHostThatComesBackJoinsThePresentAttempt) {
  options.has_other_hosts = true;
  next_count = 2;
  StartAgent();
  RunFor(1);
  EXPECT_TRUE(Told("start 2"));
  EXPECT_FALSE(Told("start 0"));
}

TEST_F(RestartsTest, WithoutItsCoordinatorAHostStartsOnceAndNeverAgain) {
  options.has_other_hosts = true;
  reachable = false;
  StartAgent();
  RunFor(31);
  ASSERT_TRUE(Told("start 0"));
  StartCommand();
  ExitCommand();
  EXPECT_TRUE(RunFor(599));
  EXPECT_FALSE(RunFor(2));
  EXPECT_TRUE(Said("the command is not run again"));
}

}  // namespace
}  // namespace hangdog::agent
