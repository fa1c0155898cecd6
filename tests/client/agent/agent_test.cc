// The agent's logic, step by step, on a system that is all in memory.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/substitute.h"
#include "tests/client/agent/fakes.h"

namespace hangdog::agent {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::Pair;

constexpr Pid kRoot = FakeSystem::kRoot;
constexpr Pid kLauncher = 100;
constexpr Pid kRank = 101;
constexpr Pid kChild = 102;
constexpr Pid kService = 7;

// A launcher that has started one rank.
class AgentTest : public testing::Test {
 protected:
  AgentTest() {
    StartAgent();
    StartPython(kLauncher, kRoot);
    StartRank(kRank, kLauncher);
    NoteChild(kLauncher, kRank, R"("slot": {"launch": 1, "by_torch": true})");
  }

  void StartAgent() {
    agent.emplace(options, system, link, announcer);
    agent->HandleLine(absl::StrCat("command ", kLauncher));
  }

  void Note(Pid pid, std::string_view json) { system.Note(system.process(pid), json); }
  void NoteChild(Pid parent, Pid child, const char* fields) {
    Note(parent, absl::Substitute(R"({"child_started": {"pid": $0, $1}})", child, fields));
  }
  void StartPython(Pid pid, Pid parent) {
    system.OpenProbe(system.Start(pid, parent));
    Note(pid, absl::Substitute(R"({"hello": {"parent_pid": $0}})", parent));
  }
  void StartRank(Pid pid, Pid parent) {
    StartPython(pid, parent);
    Note(pid, R"({"joining": {"world_size": 2, "store": "tcp://head:1"}})");
    Note(pid, R"({"joined": true})");
    Note(pid, R"({"group_made": {"id": 1, "group": {}}})");
  }
  void StartChild(Pid pid, const char* fields) {
    system.Start(pid, kRank);
    NoteChild(kRank, pid, fields);
  }
  void Call() {
    system.Record(system.process(kRank), {.type = HANGDOG_EVENT_CALL,
                                          .call = ++calls,
                                          .group = 1,
                                          .number = static_cast<int64_t>(calls)});
  }
  void Reap(Pid pid, platform::ExitStatus status = {}) {
    system.process(pid).Exit(status);
    system.process(pid).reaped = true;
  }

  bool Step(double after_seconds = 0.2) {
    system.now += absl::Seconds(after_seconds);
    return agent->Step();
  }
  void RunFor(int seconds) {
    for (int step = 0; step < 5 * seconds; ++step) ASSERT_TRUE(Step());
  }

  // In the last report, the latest with this pid. Its id is 0 if there is none.
  v1::Process Reported(Pid pid) const {
    v1::Process found;
    for (const v1::Process& process : report.processes()) {
      if (process.pid() == pid) found = process;
    }
    return found;
  }

  // Returns the pids that were killed.
  std::vector<Pid> OrderEndOfId(int64_t id) {
    response.add_end_process_ids(id);
    Step();
    std::vector<Pid> killed;
    for (const auto& [signal, pid] : system.signals) {
      if (signal == "kill") killed.push_back(pid);
    }
    return killed;
  }
  std::vector<Pid> OrderEnd(Pid pid) {
    Step();
    EXPECT_NE(Reported(pid).id(), 0);
    return OrderEndOfId(Reported(pid).id());
  }

  FakeSystem system;
  FakeAnnouncer announcer;
  v1::WatchRequest report;
  // To the next report.
  v1::WatchResponse response;
  FakeLink link{[this](const v1::WatchRequest& sent) {
    report = sent;
    return std::exchange(response, {});
  }};
  AgentOptions options = {.run_dir = "run", .root_pid = kRoot};
  std::optional<Agent> agent;
  uint64_t calls = 0;
};

TEST_F(AgentTest, FindsProcessesByTheirProbesAndWorkersByTheirOwners) {
  StartChild(kChild, R"("worker": true)");
  system.Start(103, kRank);
  Step();
  EXPECT_EQ(report.processes_size(), 3);
  EXPECT_EQ(Reported(kRank).slot().launcher_pid(), kLauncher);
  EXPECT_EQ(Reported(kRank).memberships(0).phase(), v1::PHASE_JOINED);
  EXPECT_EQ(Reported(kChild).owner_id(), Reported(kRank).id());
}

TEST_F(AgentTest, ARankThatIsNoLongerWatchedIsToldOfInPlaceOfThoseWithNoRing) {
  system.files[System::Path("run") / "agent.pid"] = "1";
  Note(kRank, R"({"blind": "No space left"})");
  Step();
  EXPECT_EQ(announcer.lines.size(), 1U);
  EXPECT_FALSE(system.files.contains(System::Path("run") / "notice-pending"));
}

TEST_F(AgentTest, ItIsNotToldOfIfOneWithNoRingHasToldAlready) {
  system.files = {{System::Path("run") / "agent.pid", "1"}};
  Note(kRank, R"({"blind": "No space left"})");
  Step();
  EXPECT_TRUE(announcer.lines.empty());
}

TEST_F(AgentTest, ARankTakesTheSlotOfTheShellThatStartedIt) {
  system.Start(103, kLauncher);
  NoteChild(kLauncher, 103, R"("slot": {"launch": 1, "index": 1})");
  StartRank(104, 103);
  Step();
  EXPECT_EQ(Reported(104).slot().index(), 1);
}

TEST_F(AgentTest, AProcessThatCannotBeReadIsToldOfAndNotTakenForDead) {
  Step();
  system.process(kRank).hidden = true;
  Step();
  EXPECT_EQ(Reported(kRank).id(), 0);
  EXPECT_THAT(announcer.lines, ElementsAre(HasSubstr("cannot be seen from here")));
}

TEST_F(AgentTest, ReadsTheNotesOfARankThatDiedBeforeItWasFound) {
  Note(kRank, R"({"ending": {"exception": {"type": "KeyError"}}})");
  Reap(kRank);
  Step();
  EXPECT_TRUE(Reported(kRank).has_exit());
  EXPECT_EQ(Reported(kRank).ending().exception().type(), "KeyError");
}

TEST_F(AgentTest, ReportsAnExitRemovesItsFileAndForgetsItInTheEnd) {
  Step();
  Reap(kRank, {.signal = 9});
  RunFor(29);
  EXPECT_EQ(Reported(kRank).exit().signal(), "SIGKILL");
  EXPECT_EQ(system.ListFolder("run").size(), 1);
  RunFor(2);
  EXPECT_EQ(Reported(kRank).id(), 0);
}

TEST_F(AgentTest, KeepsADeadRankWhileAPeerMightWaitForIt) {
  StartRank(103, kLauncher);
  Step();
  Reap(kRank, {.code = 1});
  RunFor(60);
  EXPECT_EQ(Reported(kRank).exit().code(), 1);
}

TEST_F(AgentTest, AReusedPidIsAnotherProcessThatAnOldOrderDoesNotReach) {
  Step();
  const int64_t old_id = Reported(kRank).id();
  Reap(kRank);
  Step();
  system.now += absl::Seconds(0.1);
  StartRank(kRank, kLauncher);
  Step();
  EXPECT_GT(Reported(kRank).id(), old_id);
  EXPECT_FALSE(Reported(kRank).has_exit());
  EXPECT_THAT(OrderEndOfId(old_id), IsEmpty());
}

TEST_F(AgentTest, AStrangerWithTheDeadRanksPidIsNeitherWatchedNorEnded) {
  Reap(kRank);
  system.Start(kRank, 1);
  Step();
  EXPECT_EQ(Reported(kRank).id(), 0);
  EXPECT_THAT(OrderEndOfId(2), IsEmpty());
}

TEST_F(AgentTest, AfterAGapBetweenPollsWaitsAndIdlenessCountAfresh) {
  Note(kRank, R"({"wait_began": {"kind": "WAIT_KIND_JOIN", "thread": 1}})");
  RunFor(5);
  EXPECT_NEAR(Reported(kRank).memberships(0).waits(0).seconds(), 5, 0.01);
  Step(60);
  RunFor(1);
  EXPECT_NEAR(Reported(kRank).memberships(0).waits(0).seconds(), 1, 0.01);
  EXPECT_NEAR(Reported(kRank).activity().idle_seconds(), 1, 0.01);
}

TEST_F(AgentTest, ReportsOnceASecondWhileCallsGoOnAndAtOnceWhenTheyStop) {
  system.memory_is_steady = true;
  for (int step = 0; step < 21; ++step) {
    Call();
    Step();
  }
  EXPECT_EQ(report.sequence(), 5);
  Step();
  EXPECT_EQ(report.sequence(), 6);
}

TEST_F(AgentTest, AProcessThatHasTrainedDoesNotStallWhileItsRanksLive) {
  probe::Header& probe = *system.process(kLauncher).probe;
  probe.unstalled_ns = probe.optimizer_steps.last_ns = absl::ToUnixNanos(system.now);
  probe.optimizer_steps.count = 5;
  RunFor(10);
  EXPECT_LT(Reported(kLauncher).steps().stalled_seconds(), 1);
  Reap(kRank);
  RunFor(10);
  EXPECT_NEAR(Reported(kLauncher).steps().stalled_seconds(), 10, 1);
}

TEST_F(AgentTest, RemovesNoFileOfTheUsersForAProcessWithNoProbe) {
  system.files[".trace"] = "the user's";
  StartChild(kChild, R"("worker": true)");
  Step();
  response.add_stack_requests()->add_process_ids(Reported(kChild).id());
  Step();
  ASSERT_EQ(system.stack_targets.size(), 1);
  EXPECT_EQ(system.stack_targets[0].stacks_path.parent_path().string(), "run");
  system.process(kChild).hidden = true;
  Step();
  EXPECT_TRUE(system.files.contains(".trace"));
}

TEST_F(AgentTest, ARankThatOpensItsProbeAndDiesWithinOnePollIsReportedWithItsException) {
  system.Start(kChild, kLauncher);
  NoteChild(kLauncher, kChild, R"("slot": {"launch": 1, "by_torch": true, "index": 1})");
  Step();
  system.after_listing = [&] {
    system.now += absl::Milliseconds(50);
    system.OpenProbe(system.process(kChild));
    Note(kChild, R"({"ending": {"exception": {"type": "KeyError"}}})");
    system.process(kChild).Exit({.code = 1});
    system.now += absl::Milliseconds(50);
  };
  Step();
  EXPECT_EQ(report.processes_size(), 3);
  EXPECT_EQ(Reported(kChild).slot().index(), 1);
  EXPECT_EQ(Reported(kChild).ending().exception().type(), "KeyError");
}

TEST_F(AgentTest, TakesTheStacksThatAreAskedFor) {
  Step();
  v1::StackRequest& request = *response.add_stack_requests();
  request.set_id(5);
  for (const int64_t id : {Reported(kLauncher).id(), int64_t{77}, Reported(kRank).id()}) {
    request.add_process_ids(id);
  }
  request.add_native_process_ids(Reported(kRank).id());
  Step();
  ASSERT_EQ(system.stack_targets.size(), 2);
  EXPECT_FALSE(system.stack_targets[0].native);
  EXPECT_TRUE(system.stack_targets[1].native);
  Step();
  EXPECT_EQ(report.stacks(0).request_id(), 5);
}

TEST_F(AgentTest, AwaitsTheStacksOfAVerdictThoughASampleOfTheSpeedWasAskedForAfterThem) {
  options.has_other_hosts = true;
  StartAgent();
  Step();
  response.add_stack_requests()->set_contention(true);
  Step();
  EXPECT_FALSE(agent->AwaitStacks());
  response.add_stack_requests();
  response.add_stack_requests()->set_contention(true);
  Step();
  EXPECT_TRUE(agent->AwaitStacks());
  EXPECT_FALSE(agent->AwaitStacks());
}

TEST_F(AgentTest, StopsARankAndItsWorkersBeforeItKillsAnyAndLeavesOtherChildren) {
  StartChild(kChild, R"("worker": true)");
  StartChild(103, R"("ends_with_parent": true)");
  StartChild(104, R"("ends_with_parent": false)");
  system.Start(105, kRank);
  OrderEnd(kRank);
  EXPECT_THAT(system.signals,
              ElementsAre(Pair("suspend", kRank), Pair("suspend", kChild), Pair("suspend", 103),
                          Pair("kill", kRank), Pair("kill", kChild), Pair("kill", 103)));
  EXPECT_THAT(system.told_parent, Contains("ended"));
}

TEST_F(AgentTest, AChildThatIsARankItselfIsNoWorker) {
  StartRank(kChild, kRank);
  NoteChild(kRank, kChild, R"("ends_with_parent": true)");
  EXPECT_THAT(OrderEnd(kRank), ElementsAre(kRank));
}

TEST_F(AgentTest, OfADeadRanksChildrenOneThatMayBeSavingIsSpared) {
  StartChild(kChild, R"("ends_with_parent": true)");
  StartChild(103, R"("ends_with_parent": true)");
  system.process(103).info.usage.writes->bytes = 1 << 20;
  Step();
  Reap(kRank);
  EXPECT_THAT(OrderEnd(kRank), ElementsAre(kChild));
}

TEST_F(AgentTest, ALauncherIsEndedWithoutItsChildren) {
  system.Start(103, kLauncher);
  NoteChild(kLauncher, 103, R"("ends_with_parent": true)");
  EXPECT_THAT(OrderEnd(kLauncher), ElementsAre(kLauncher));
}

TEST_F(AgentTest, ARankThatIsNotBelowTheRootIsLeftRunning) {
  StartRank(200, kService);
  OrderEnd(200);
  EXPECT_THAT(system.signals, IsEmpty());
  EXPECT_THAT(announcer.lines, ElementsAre(HasSubstr("another service started")));
}

TEST_F(AgentTest, TheRootIsOnlyInterruptedAndOnlyIfItHasAskedToBe) {
  StartPython(kRoot, 1);
  OrderEnd(kRoot);
  EXPECT_THAT(system.signals, IsEmpty());
  Note(kRoot, R"({"launcher_policy": "LAUNCHER_POLICY_INTERRUPT"})");
  OrderEnd(kRoot);
  EXPECT_THAT(system.signals, ElementsAre(Pair("interrupt", kRoot)));
}

TEST_F(AgentTest, ObserveOnlySendsNoSignalWhateverItIsTold) {
  options.watch.set_observe_only(true);
  StartAgent();
  OrderEnd(kRank);
  EXPECT_THAT(system.signals, IsEmpty());
  EXPECT_THAT(system.told_parent, Not(Contains("ended")));
}

TEST_F(AgentTest, AnOrderThatCrossesAUsersSignalIsVoidUntilASecondSignal) {
  agent->HandleLine("interrupted");
  EXPECT_THAT(OrderEnd(kRank), IsEmpty());
  EXPECT_TRUE(report.interrupted());
  agent->HandleLine("interrupted");
  EXPECT_THAT(OrderEnd(kRank), ElementsAre(kRank));
  EXPECT_TRUE(report.interrupted_again());
  EXPECT_THAT(system.told_parent, Not(Contains("ended")));
}

TEST_F(AgentTest, StaysForRanksThatOutliveTheCommandAndNamesThemOnce) {
  Step();
  Reap(kLauncher);
  EXPECT_TRUE(agent->HandleLine("finish"));
  RunFor(3);
  EXPECT_THAT(system.told_parent, Contains("ranks 101").Times(1));
  EXPECT_THAT(announcer.lines, ElementsAre(HasSubstr("ranks remain (pid 101)")));
  Reap(kRank);
  EXPECT_FALSE(Step());
  EXPECT_EQ(system.told_parent.back(), "done");
}

TEST_F(AgentTest, StaysForAVerdictAfterTheJobIsOver) {
  Reap(kRank);
  agent->HandleLine("finish");
  response.set_verdict_pending(true);
  EXPECT_TRUE(Step());
  EXPECT_FALSE(Step());
}

// What a process and its child use between two polls.
struct Load {
  absl::Duration cpu;
  absl::Duration waiting_thread_cpu;
  absl::Duration child_cpu;
  uint64_t io_bytes = 0;
  uint64_t network_bytes = 0;
  bool new_stack = false;
  int groups = 0;
};

// For how long a process with this load, five times a second for 20 s, seems idle.
double IdleSeconds(const Load& load, bool polling_is_idle = false) {
  constexpr ThreadId kWaiting = 5;
  FakeSystem system;
  FakeProcess& process = system.Start(kRank, kRoot);
  FakeProcess& child = system.Start(kChild, kRank);
  std::vector<platform::Connection> connections = {{.pid = kRank}};
  ActivityMeter meter(system, system.now);
  for (int poll = 0; poll < 100; ++poll) {
    system.now += absl::Milliseconds(200);
    process.info.usage.cpu += load.cpu;
    process.threads[kWaiting].cpu += load.waiting_thread_cpu;
    child.info.usage.cpu += load.child_cpu;
    *process.info.usage.io_bytes += load.io_bytes;
    connections[0].bytes += load.network_bytes;
    meter.Measure(ReadProcessTree(system, process.info, {}),
                  {.ignored_threads = {kWaiting},
                   .groups = load.groups,
                   .new_stack = load.new_stack,
                   .connections = &connections},
                  SaveMeter(system), system.now);
  }
  return absl::ToDoubleSeconds(system.now -
                               (polling_is_idle ? meter.last_effort() : meter.last_work()));
}

TEST(ActivityMeterTest, GloosPollingAndASpinningWaitAreNoWork) {
  EXPECT_EQ(IdleSeconds({.cpu = absl::Milliseconds(20), .groups = 20}), 20);
  EXPECT_EQ(
      IdleSeconds({.cpu = absl::Milliseconds(200), .waiting_thread_cpu = absl::Milliseconds(200)}),
      20);
}

TEST(ActivityMeterTest, TellsPollingFromWork) {
  EXPECT_EQ(IdleSeconds({.cpu = absl::Milliseconds(10), .network_bytes = 4000}, true), 20);
  EXPECT_LT(IdleSeconds({.child_cpu = absl::Milliseconds(60)}, true), 5);
  EXPECT_LT(IdleSeconds({.network_bytes = 100'000}, true), 5);
}

TEST(ActivityMeterTest, ATrickleIsWork) {
  EXPECT_LT(IdleSeconds({.cpu = absl::Milliseconds(20)}), 2);
  EXPECT_LT(IdleSeconds({.child_cpu = absl::Milliseconds(20)}), 2);
  EXPECT_LT(IdleSeconds({.io_bytes = 1000}), 2);
  EXPECT_LT(IdleSeconds({.network_bytes = 1000}), 2);
  EXPECT_LT(IdleSeconds({.new_stack = true}), 2);
}

}  // namespace
}  // namespace hangdog::agent
