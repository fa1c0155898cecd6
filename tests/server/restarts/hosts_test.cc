// Several hosts restart together. The fixture fails any test in which two attempts are alive.
#include <random>

#include "tests/server/restarts/cluster.h"

namespace hangdog::restarts {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr char kWaitsToJoin[] =
    "phase: PHASE_JOINING waits { kind: WAIT_KIND_JOIN seconds: 2 id: 1 }";

class HostsTest : public RunTest {
 public:
  // So that the next failure needs no back-off.
  void MakeProgress() {
    Train(a, 2, absl::StrCat("start_loaded: true start_digest: ", ++checkpoint));
  }

  void FailBoth() {
    MakeProgress();
    b.Exit(1);
    Fail(a);
    Wait(1);
  }

  FakeHost& a = Start("a", 1000);
  FakeHost& b = Start("b", 1000);
  int checkpoint = 0;
};

TEST_F(HostsTest, AllRestartOnceWhenTheLastIsReady) {
  MakeProgress();
  a.Exit(7);
  Wait(20);
  EXPECT_THAT(a.notices, ElementsAre(HasSubstr("waiting for the command to end on host b")));
  b.Exit(1, v1::RUN_PHASE_EXITED);
  Wait(5);
  EXPECT_THAT(a.starts, ElementsAre(0));
  Fail(b);
  Wait(5);
  for (const FakeHost& host : hosts) {
    EXPECT_THAT(host.starts, ElementsAre(0, 1));
    EXPECT_THAT(host.texts, ElementsAre(HasSubstr("exited with status 7 on host a")));
  }
}

TEST_F(HostsTest, AHostThatHasFinishedRunsAgainIfAnotherFails) {
  a.Exit(0);
  Wait(30);
  Fail(b);
  Wait(1);
  EXPECT_THAT(a.starts, ElementsAre(0, 1));
  a.Exit(0);
  Wait(30);
  EXPECT_FALSE(a.gone);
  Fail(b, 0);
  Wait(1);
  EXPECT_TRUE(a.gone);
  EXPECT_THAT(a.events, ElementsAre("restarting", "finished"));
}

TEST_F(HostsTest, ASignalOnOneHostEndsTheRunOnAll) {
  b.state().set_interrupted(true);
  a.Add(Rank(0, kWaitsToJoin) + "activity { idle_seconds: 9 }");
  Fail(b, 143);
  Wait(9);
  EXPECT_THAT(a.ended, IsEmpty());
  Fail(a);
  EXPECT_THAT(a.starts, ElementsAre(0));
  EXPECT_THAT(a.texts,
              ElementsAre("the job is not restarted, because it was sent a signal on host b"));
}

TEST_F(HostsTest, AFaultThatMustRepeatOnOneHostEndsTheRunOnAll) {
  a.Exit(1);
  b.Add(Raised("RuntimeError", "CUDA error: invalid device ordinal"));
  Fail(b);
  Wait(1);
  EXPECT_THAT(a.events, ElementsAre("gave_up"));
  EXPECT_EQ(registry->GetJob("job")->summary().run().state(), "gave_up");
}

TEST_F(HostsTest, AHostThatLeavesEndsTheRun) {
  b.Exit(1, v1::RUN_PHASE_EXITED);
  b.report.set_last(true);
  Fail(a);
  EXPECT_THAT(a.texts, ElementsAre(HasSubstr("because hangdog run has exited on host b")));
}

TEST_F(HostsTest, AHostWithoutRestartsHoldsForAll) {
  Start("c", 0);
  Fail(a);
  EXPECT_TRUE(a.gone);
  EXPECT_THAT(a.notices, ElementsAre(HasSubstr("one of its hosts was given no --restarts")));
}

TEST_F(HostsTest, RanksThatWaitForTheFailedHostAreEndedOnceTheyAreAtRest) {
  v1::Process& launcher = a.Add("activity { idle_seconds: 60 }");
  v1::Process& rank = a.Add(Rank(0, kWaitsToJoin) + "activity { idle_seconds: 1 }");
  rank.mutable_slot()->set_launcher_pid(launcher.pid());
  Wait(5);
  EXPECT_THAT(a.ended, IsEmpty());

  rank.mutable_activity()->set_saving_seconds_ago(0);
  b.Exit(1);
  Wait(8);
  EXPECT_THAT(a.ended, IsEmpty());
  rank.mutable_activity()->clear_saving_seconds_ago();
  rank.mutable_expectation()->set_allowed_seconds(60);
  Wait(8);
  EXPECT_THAT(a.ended, IsEmpty());
  rank.clear_expectation();
  Wait(1);
  EXPECT_THAT(a.ended, ElementsAre(rank.id()));
  EXPECT_THAT(a.notices, ElementsAre("ended rank 0, which waited in an attempt that has failed"));

  rank.mutable_exit();
  rank.set_told_to_end_seconds_ago(1);
  Wait(1);
  EXPECT_THAT(a.ended, ElementsAre(rank.id()));
  rank.mutable_exit()->set_seconds_ago(6);
  Wait(1);
  EXPECT_THAT(a.ended, ElementsAre(rank.id(), launcher.id()));
}

TEST_F(HostsTest, NothingIsEndedThatWorksOrIsNoPartOfTheTraining) {
  a.Add("activity { idle_seconds: 60 }");
  b.Exit(1);
  Wait(60);
  v1::Process& torchrun = a.Add("torchrun: true cpu_cores: 1");
  Wait(60);
  EXPECT_THAT(a.ended, IsEmpty());
  torchrun.mutable_activity()->set_idle_seconds(60);
  Wait(1);
  EXPECT_THAT(a.ended, ElementsAre(torchrun.id()));
}

TEST_F(HostsTest, NothingIsEndedWithObserveOnly) {
  a.report.mutable_options()->set_observe_only(true);
  a.Add(Rank(0, kWaitsToJoin) + "activity { idle_seconds: 9 }");
  b.Exit(1);
  Wait(60);
  EXPECT_THAT(a.ended, IsEmpty());
}

TEST_F(HostsTest, AHostThatIsBroughtBackJoinsTheNextAttempt) {
  FailBoth();
  MakeProgress();
  b.gone = true;
  Wait(1);
  a.Exit(1);
  Wait(100);
  EXPECT_THAT(a.starts, ElementsAre(0, 1));
  EXPECT_THAT(a.texts.back(), HasSubstr("(restart 2 of 1000), because host b was lost"));
  EXPECT_THAT(a.notices, ElementsAre(HasSubstr("waiting up to 10 min for host b to come back")));
  const FakeHost& again = Start("b", 1000);
  EXPECT_THAT(a.starts, ElementsAre(0, 1, 2));
  EXPECT_THAT(again.starts, ElementsAre(2));
  EXPECT_THAT(again.events, IsEmpty());
}

TEST_F(HostsTest, AHostThatHadFinishedIsBroughtBackAndNothingRunsAgain) {
  b.Exit(0);
  Wait(1);
  FakeHost* again = &b;
  for (int time = 0; time < 2; ++time) {
    again->gone = true;
    again = &Start("b", 1000);
    Wait(30);
  }
  Fail(a, 0);
  Wait(1);
  EXPECT_THAT(a.starts, ElementsAre(0));
  EXPECT_THAT(again->starts, IsEmpty());
  EXPECT_TRUE(again->gone);
  EXPECT_EQ(again->order.summary().outcome(), "finished");
}

TEST_F(HostsTest, AHostThatHadFinishedIsBroughtBackAndRunsAgainIfAnotherFails) {
  b.Exit(0);
  Wait(1);
  b.gone = true;
  const FakeHost& again = Start("b", 1000);
  Wait(30);
  Fail(a, 7);
  Wait(1);
  EXPECT_THAT(again.starts, ElementsAre(1));
  EXPECT_THAT(a.texts, ElementsAre(HasSubstr("exited with status 7 on host a")));
}

TEST_F(HostsTest, AHostThatIsBackBeforeItIsMissedEndsTheAttempt) {
  const v1::Process& rank = a.Add(Rank(0) + "activity { idle_seconds: 9 }");
  b.gone = true;
  const FakeHost& again = Start("b", 1000);
  Wait(20);
  EXPECT_THAT(again.starts, IsEmpty());
  EXPECT_THAT(a.ended, ElementsAre(rank.id()));
  Fail(a, 124);
  Wait(1);
  EXPECT_THAT(again.starts, ElementsAre(1));
  EXPECT_THAT(a.texts, ElementsAre(HasSubstr("because host b was lost")));
}

TEST_F(HostsTest, AHostThatIsCutOffHoldsUpTheRestartWhoeverElseComes) {
  b.cut_off = true;
  a.Exit(1);
  const FakeHost& other = Start("c", 1000);
  Wait(300);
  EXPECT_THAT(other.notices, ElementsAre(HasSubstr("host b to come back")));
  b.cut_off = false;
  Wait(30);
  EXPECT_THAT(a.starts, ElementsAre(0));
  Fail(b);
  Wait(1);
  EXPECT_THAT(a.starts, ElementsAre(0, 1));
  EXPECT_THAT(other.starts, ElementsAre(1));
}

TEST_F(HostsTest, AfterTenMinutesALostHostIsReplacedOrEndsTheRun) {
  b.gone = true;
  a.Exit(1);
  FakeHost& other = Start("c", 1000);
  Wait(590);
  EXPECT_THAT(other.starts, IsEmpty());
  Wait(15);
  EXPECT_THAT(other.starts, ElementsAre(1));
  other.gone = true;
  a.Exit(1);
  Wait(605);
  EXPECT_THAT(a.texts.back(), HasSubstr("because host c did not come back within 10 min"));
}

TEST_F(HostsTest, AJobThatIsCutOffAsAWholeKeepsItsRestarts) {
  a.cut_off = b.cut_off = true;
  Wait(700);
  a.cut_off = b.cut_off = false;
  FailBoth();
  EXPECT_THAT(b.starts, ElementsAre(0, 1));
}

TEST_F(HostsTest, HostsThatAllComeBackSoonGoOnCountingAndLaterOnesBeginAnew) {
  FailBoth();
  MakeProgress();
  a.gone = b.gone = true;
  Wait(60);
  FakeHost& first = Start("a");
  Wait(60);
  EXPECT_THAT(first.starts, IsEmpty());
  FakeHost& second = Start("b");
  Wait(3);
  EXPECT_THAT(second.starts, ElementsAre(2));
  first.gone = second.gone = true;
  Stop();
  now += absl::Hours(1);
  Restart();
  const FakeHost& later = Start("a");
  Wait(6);
  EXPECT_THAT(later.starts, ElementsAre(0));
}

TEST_F(HostsTest, AnElasticJobTrainsOnWithoutAFailedHost) {
  b.Exit(1);
  a.Add(Rank(0) + "steps { count: 1 }");
  a.Add(Rank(1) + "steps { count: 1 }");
  for (int second = 0; second < 15; ++second) {
    for (v1::Process& rank : *a.report.mutable_processes())
      rank.mutable_steps()->set_last_seconds_ago(0);
    Wait(1);
  }
  EXPECT_TRUE(b.gone);
  EXPECT_THAT(a.ended, IsEmpty());
  EXPECT_THAT(Start("b").starts, ElementsAre(0));
}

TEST_F(HostsTest, AStartThatMayHaveArrivedCountsAsOne) {
  MakeProgress();
  b.Exit(1);
  a.Exit(1);
  Wait(0.25);
  // It has been told to start, and has not reported since.
  ASSERT_THAT(b.starts, ElementsAre(0, 1));
  b.cut_off = true;
  Wait(0.25);
  a.Exit(1);
  Wait(60);
  EXPECT_THAT(a.starts, ElementsAre(0, 1));
}

TEST_F(HostsTest, ARestartedCoordinatorGoesOnWhereItWas) {
  FailBoth();
  MakeProgress();
  a.Exit(1);
  b.cut_off = true;
  Wait(10);
  Restart();
  Wait(60);
  b.cut_off = false;
  Fail(b);
  Wait(1);
  b.Exit(0);
  Fail(a, 0);
  EXPECT_THAT(a.starts, ElementsAre(0, 1, 2));
  EXPECT_THAT(a.events, ElementsAre("restarting", "resumed", "restarting", "finished"));
  EXPECT_EQ(a.order.summary().attempts_size(), 3);
  EXPECT_EQ(a.order.summary().steps(), 4);
}

TEST_F(HostsTest, AHostThatIsBackBeforeTheOthersHaveFoundARestartedCoordinatorWaits) {
  b.gone = a.cut_off = true;
  Restart();
  const FakeHost& again = Start("b", 1000);
  a.cut_off = false;
  Wait(20);
  EXPECT_THAT(again.starts, IsEmpty());
  Fail(a);
  Wait(1);
  EXPECT_THAT(again.starts, ElementsAre(1));
}

TEST_F(HostsTest, ACoordinatorThatHasLostItsStateLearnsTheCountFromTheHosts) {
  FailBoth();
  FailBoth();
  MakeProgress();
  Stop();
  std::filesystem::remove_all(folder);
  a.Exit(1);
  b.cut_off = true;
  Restart();
  Wait(2);
  b.cut_off = false;
  Wait(10);
  Fail(b);
  Wait(1);
  EXPECT_THAT(a.starts, ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(a.texts.back(), HasSubstr("(restart 3 of"));
}

TEST_F(HostsTest, AfterAnyFaultsAllHostsAreInOneAttempt) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  std::array<FakeHost*, 3> live = {&a, &b, &Start("c", 1000)};
  for (int fault = 1; fault <= 150; ++fault) {
    Train(*live[0], 1, absl::StrCat("start_loaded: true start_digest: ", fault));
    Wait(0.5);
    std::ranges::shuffle(live, random);
    const unsigned kind = random() % 6;
    if (kind == 0) {
      live[0]->gone = true;
      Wait(random() % 8);
      live[0] = &Start(live[0]->report.host(), 1000);
    } else {
      live[0]->Exit(1);
    }
    live[1]->cut_off = kind == 1;
    live[1]->drops_responses = kind == 2;
    for (FakeHost* host : {live[2], live[1]}) {
      Wait(random() % 30 / 4.0);
      if (kind == 3) Restart();
      host->Exit(static_cast<int>(random() % 2));
    }
    Wait(random() % 8);
    live[1]->cut_off = live[1]->drops_responses = false;
    Wait(10);
    for (const FakeHost* host : live) {
      ASSERT_TRUE(host->runs() && host->count() == fault)
          << "fault " << fault << " of kind " << kind;
    }
  }
}

}  // namespace
}  // namespace hangdog::restarts
