// Hosts that come and go under one job name, which the simulator cannot play.
#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>
#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "tests/server/coordinator/exchange.h"

namespace hangdog::coordinator {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr double kTick = 0.25;
constexpr char kJoining[] = "phase: PHASE_JOINING waits { kind: WAIT_KIND_JOIN id: 1 seconds: 2 }";
constexpr char kJoined[] = "phase: PHASE_JOINED groups { connects_eagerly: true }";

std::string Waiting(const std::string& operation) {
  const std::string call = "{ number: 1 state: CALL_STATE_PENDING operation: " + operation + " }";
  return absl::StrCat("phase: PHASE_JOINED groups { connects_eagerly: true issued: 1 calls ", call,
                      "} waits { kind: WAIT_KIND_CALL id: 2 seconds: 2 call ", call, "}");
}

class HostsTest : public testing::Test {
 public:
  struct Agent {
    v1::WatchRequest report;
    double began = 0;
    bool silent = false;
    std::set<std::string> told;
    v1::Incident last_incident;
    std::vector<bool> asked_for_stacks_only;
    bool ended = false;
  };

  // From now on the agent reports one rank, with this Membership and this Process in text format.
  Agent& Set(const std::string& name, int rank, const std::string& membership,
             const std::string& process = "") {
    Agent& agent = agents.try_emplace(name, Agent{.began = now}).first->second;
    agent.report.clear_processes();
    EXPECT_TRUE(google::protobuf::TextFormat::MergeFromString(
        absl::StrCat("host: '", name, "' processes { id: 1 activity { idle_seconds: 9 } ", process,
                     " memberships { number: 1 store: 'hangdog://c:1/job' world_size: ", world_size,
                     " rank: ", rank, " ", membership, " } }"),
        &agent.report));
    return agent;
  }

  void Pass(double seconds) {
    for (const double until = now + seconds; now < until; now += kTick) {
      for (auto& [name, agent] : agents) {
        if (!agent.silent) Poll(agent);
      }
    }
  }

  void Poll(Agent& agent) {
    v1::WatchRequest& report = agent.report;
    report.set_sequence(report.sequence() + 1);
    report.mutable_processes(0)->mutable_memberships(0)->set_began_seconds_ago(now - agent.began);
    const absl::Time time = absl::UnixEpoch() + absl::Seconds(now);
    const v1::WatchResponse response = Exchange(coordinator, report, time);
    report.set_snapshot(response.snapshot());
    for (const auto& request : response.stack_requests()) {
      report.add_stacks()->set_request_id(request.id());
      agent.asked_for_stacks_only.push_back(request.stacks_only());
    }
    for (const auto& update : response.incidents()) {
      agent.told.insert(update.incident().kind());
      agent.last_incident = update.incident();
    }
    agent.ended = agent.ended || !response.end_process_ids().empty();
    agent.silent = report.last();
  }

  std::vector<size_t> TrainingSizes() {
    std::vector<size_t> sizes;
    for (const auto& training : coordinator.Trainings()) {
      sizes.push_back(training.members.size());
    }
    return sizes;
  }

  Coordinator coordinator{{}};
  std::map<std::string, Agent> agents;
  int world_size = 2;
  double now = 0;
};

TEST_F(HostsTest, ARankOfTheNextRunIsNotAssignedToAGapOfTheLast) {
  Set("a", 0, kJoined);
  Pass(10);
  Set("b", 1, kJoining);
  Pass(1);
  EXPECT_THAT(TrainingSizes(), ElementsAre(1, 1));
}

TEST_F(HostsTest, OnlyAnIncidentAsksForMoreThanStacks) {
  const Agent& agent = Set("a", 0, kJoined);
  Set("b", 1, kJoined);
  Pass(1);
  const auto dump = coordinator.DumpStacks();
  Pass(1);
  Set("a", 0, Waiting("OPERATION_BARRIER"));
  Set("b", 1, Waiting("OPERATION_ALL_REDUCE"));
  Pass(2);
  EXPECT_THAT(agent.asked_for_stacks_only, ElementsAre(true, false));
}

TEST_F(HostsTest, AHostThatReportsLateJoinsItsTraining) {
  Set("a", 0, kJoined);
  Agent& late = Set("b", 1, kJoined);
  late.silent = true;
  Pass(60);
  late.silent = false;
  Pass(1);
  EXPECT_THAT(TrainingSizes(), ElementsAre(2));
}

TEST_F(HostsTest, AHostMayBeStartedAgainWhileTheOthersWaitToMeet) {
  world_size = 3;
  const Agent& waiting = Set("a", 0, kJoining);
  Set("b", 1, kJoining);
  Set("c", 2, kJoining).silent = true;
  Pass(1);
  Set("b", 1, "phase: PHASE_JOINING", "exit { signal: 'SIGTERM' }").report.set_last(true);
  Pass(20);
  EXPECT_THAT(waiting.told, ElementsAre(kind::kRankCrashed));
  Set("b again", 1, kJoining);
  Pass(1);
  for (const auto& [name, rank] : {std::pair("a", 0), {"b again", 1}, {"c", 2}}) {
    Set(name, rank, kJoined).silent = false;
  }
  Pass(20);
  EXPECT_THAT(TrainingSizes(), ElementsAre(3));
  EXPECT_FALSE(waiting.ended);
}

TEST_F(HostsTest, AHostThatWasKilledWhileItWaitedIsReplaced) {
  Set("a", 0, kJoining);
  Agent& killed = Set("b", 1, kJoining);
  Pass(1);
  killed.silent = true;
  Pass(1);
  const Agent& replacement = Set("b again", 1, kJoined);
  Set("a", 0, kJoined);
  Pass(20);
  EXPECT_THAT(TrainingSizes(), ElementsAre(2));
  EXPECT_THAT(replacement.told, IsEmpty());
  EXPECT_FALSE(replacement.ended);
}

TEST_F(HostsTest, TheRanksOfOtherHostsAreEndedOnlyOnceThoseOfAStoppedHostHaveGone) {
  const Agent& other = Set("a", 0, Waiting("OPERATION_BARRIER"));
  Set("b", 1, Waiting("OPERATION_ALL_REDUCE")).report.set_interrupted(true);
  Pass(20);
  EXPECT_FALSE(other.ended);
  Set("b", 1, kJoined, "exit { signal: 'SIGTERM' }").report.set_last(true);
  Pass(4);
  EXPECT_FALSE(other.ended);
  Pass(2);
  EXPECT_TRUE(other.ended);
}

TEST_F(HostsTest, AHostThatFellSilentShortOfMemoryIsSaidToHave) {
  const Agent& other = Set("a", 0, kJoined);
  Agent& killed = Set("b", 1, kJoined);
  Pass(1);
  ASSERT_TRUE(google::protobuf::TextFormat::ParseFromString(
      "in_container: true pools { kind: POOL_KIND_CGROUP used_bytes: 990 limit_bytes: 1000 }",
      killed.report.mutable_memory()));
  Pass(kTick);
  killed.silent = true;
  Pass(15);
  EXPECT_EQ(other.last_incident.kind(), kind::kHostLost);
  EXPECT_THAT(other.last_incident.evidence(),
              testing::Contains(testing::HasSubstr("killed for lack of memory")));
}

// Rank 0 has queued this call on its GPU, and rank 1 has exited without it.
class LoneCallTest : public HostsTest {
 protected:
  bool IsEnded(const std::string& call) {
    const std::string group = "phase: PHASE_JOINED groups { backend: 'nccl' on_device: true ";
    const std::string whole = "{ number: 1 " + call + " }";
    const Agent& agent = Set(
        "a", 0,
        absl::StrCat(group, "issued: 1 calls ", whole,
                     "} stream_waits { kind: WAIT_KIND_CALL id: 2 seconds: 9 call ", whole, "}"));
    Set("b", 1, group + "}", "exit { code: 0 seconds_ago: 3 }");
    Pass(8);
    return agent.ended;
  }
};

TEST_F(LoneCallTest, OneThatIsUnfinishedIsProof) {
  EXPECT_TRUE(IsEnded("operation: OPERATION_ALL_REDUCE elements: 4 state: CALL_STATE_PENDING"));
}

TEST_F(LoneCallTest, OneThatHasCompletedIsNot) {
  EXPECT_FALSE(IsEnded("operation: OPERATION_ALL_REDUCE elements: 4 state: CALL_STATE_DONE"));
}

TEST_F(LoneCallTest, NorOneOfNoElements) {
  EXPECT_FALSE(IsEnded("operation: OPERATION_ALL_REDUCE elements: 0 state: CALL_STATE_UNTRACKED"));
}

TEST_F(LoneCallTest, NorABroadcastThatMayHaveCompletedUnseen) {
  EXPECT_FALSE(
      IsEnded("operation: OPERATION_BROADCAST peer: 0 elements: 4 state: CALL_STATE_UNTRACKED"));
}

TEST_F(HostsTest, OneObserveOnlyHoldsForAllEvenWhenItsHostFallsSilent) {
  Agent& a = Set("a", 0, Waiting("OPERATION_BARRIER"));
  Agent& b = Set("b", 1, Waiting("OPERATION_ALL_REDUCE"));
  a.report.mutable_options()->set_stall_after_seconds(60);
  b.report.mutable_options()->set_stall_after_seconds(2);
  b.report.mutable_options()->set_observe_only(true);
  Pass(2);
  b.silent = true;
  Pass(60);
  EXPECT_THAT(a.told, ElementsAre(kind::kMismatch));
  EXPECT_FALSE(a.ended);
}

TEST_F(HostsTest, TheLongestStallAfterHoldsEvenWhenItsHostFallsSilent) {
  Agent& a = Set("a", 0, kJoined);
  Agent& b = Set("b", 1, kJoined);
  a.report.mutable_options()->set_stall_after_seconds(2);
  b.report.mutable_options()->set_stall_after_seconds(60);
  Pass(2);
  b.silent = true;
  Pass(55);
  EXPECT_THAT(a.told, IsEmpty());
  Pass(10);
  EXPECT_THAT(a.told, ElementsAre(kind::kHostLost));
}

TEST_F(HostsTest, TheLossOfAnEarlierRunIsNotToldToTheNext) {
  world_size = 1;
  Agent& first = Set("first", 0, kJoined);
  Pass(1);
  first.silent = true;
  Pass(1);
  const Agent& second = Set("second", 0, kJoined);
  Pass(20);
  EXPECT_EQ(coordinator.incidents().at(1).kind(), kind::kHostLost);
  EXPECT_THAT(second.told, IsEmpty());
}

}  // namespace
}  // namespace hangdog::coordinator
