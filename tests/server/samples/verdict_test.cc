#include "server/samples/verdict.h"

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "gmock/gmock.h"
#include "server/render/json.h"

namespace hangdog::samples {
namespace {

using ::testing::HasSubstr;

// These are written as files of format 1 have them, which every later release must open.

std::string Rank(int rank, const std::string& fields) {
  return absl::StrCat(R"({"role": "ROLE_RANK", "pid": )", 100 + rank, R"(, "rank": )", rank, ", ",
                      fields, "}");
}

std::string Waits(const std::string& operation, int seconds, const std::string& more = "") {
  return absl::StrCat(R"("activity": {"idle_seconds": 9, "network_idle_seconds": 9}, )",
                      R"("waits": [{"kind": "WAIT_KIND_CALL", "operation": "OPERATION_)", operation,
                      R"(", "seconds": )", seconds, more, "}]");
}

constexpr char kIdle[] = R"("activity": {"idle_seconds": 99})";
constexpr char kAsleep[] = R"("activity": {"idle_seconds": 9}, "resting": true)";
constexpr char kMoves[] = R"("activity": {"idle_seconds": 0}, "moved": true)";

v1::HostSample Host(const std::vector<std::string>& ranks, const std::string& name = "a") {
  return render::SampleFromJson(
             absl::StrCat(R"({"sample_format_version": 1, "seconds": 4, "host": ")", name,
                          R"(", "processes": [)", absl::StrJoin(ranks, ","), "]}"))
      .value();
}

// Such as "mismatch 2", or else the headline.
std::string Outcome(const std::vector<v1::HostSample>& samples) {
  const Verdict verdict = Judge(samples).value();
  if (!verdict.incident) return verdict.text.substr(0, verdict.text.find('\n'));
  EXPECT_TRUE(verdict.is_final && verdict.incident->likely());
  EXPECT_EQ(verdict.incident->severity(), "warning");
  return absl::StrCat(verdict.incident->kind(), " ",
                      absl::StrJoin(verdict.incident->culprit_ranks(), ","));
}

TEST(Judge, BlamesTheMinorityOnceAllHaveWaited) {
  const auto job = [](int seconds) {
    return Host({Rank(0, Waits("ALL_REDUCE", 30)), Rank(1, Waits("ALL_REDUCE", 30)),
                 Rank(2, Waits("BARRIER", seconds))});
  };
  EXPECT_EQ(Outcome({job(30)}), "mismatch 2");
  EXPECT_THAT(Outcome({job(3)}), HasSubstr("too early"));
}

TEST(Judge, ACallThatStillMovesDataMayYetEnd) {
  v1::HostSample job = Host({Rank(0, Waits("ALL_REDUCE", 30)), Rank(1, Waits("ALL_REDUCE", 30)),
                             Rank(2, Waits("BARRIER", 30))});
  job.mutable_processes(0)->mutable_activity()->set_network_idle_seconds(1);
  EXPECT_FALSE(Judge({job}).value().incident);
  job.mutable_processes(0)->mutable_activity()->set_network_idle_seconds(3);
  EXPECT_EQ(Outcome({job}), "mismatch 2");
}

TEST(Judge, ARankThatIsElsewhereExplainsCallsThatSeemToDiffer) {
  EXPECT_EQ(Outcome({Host(
                {Rank(0, Waits("BARRIER", 30)), Rank(1, kIdle), Rank(2, Waits("BROADCAST", 30))})}),
            "rank_stuck 1");
}

TEST(Judge, ARankThatWorksMayBeOutsideASubgroup) {
  const std::string waits = Waits("BARRIER", 300, R"(, "subgroup": "?")");
  EXPECT_EQ(Outcome({Host({Rank(0, waits), Rank(1, kIdle), Rank(2, kMoves)})}), "rank_stuck 1");
}

TEST(Judge, ASleepExplainsOnlyAShortWait) {
  EXPECT_THAT(Outcome({Host({Rank(0, Waits("BARRIER", 30)), Rank(1, kAsleep)})}),
              HasSubstr("too early"));
  EXPECT_EQ(Outcome({Host({Rank(0, Waits("BARRIER", 300)), Rank(1, kAsleep)})}), "rank_stuck 1");
}

TEST(Judge, ALongBackwardPassIsNoHang) {
  const std::string computes = Waits("ALL_REDUCE", 0, R"(, "origin": "ORIGIN_DDP_BACKWARD")");
  const Verdict verdict = Judge({Host({Rank(0, Waits("BARRIER", 99)), Rank(1, computes)})}).value();
  EXPECT_FALSE(verdict.incident);
  EXPECT_THAT(verdict.text, HasSubstr("in a backward pass"));
}

TEST(Judge, GivesAKernelTimeToEnd) {
  const auto job = [](int seconds) {
    const std::string waits = Waits("UNSPECIFIED", seconds, R"(, "origin": "ORIGIN_SYNCHRONIZE")");
    return Host({Rank(0, waits), Rank(1, waits)});
  };
  EXPECT_THAT(Outcome({job(15)}), HasSubstr("too early"));
  EXPECT_EQ(Outcome({job(30)}), "collective_stalled ");
}

TEST(Judge, SaysThatAJobMovesOrHasEnded) {
  EXPECT_THAT(Outcome({Host({Rank(0, kMoves), Rank(1, Waits("BARRIER", 0))})}),
              HasSubstr("making progress"));
  EXPECT_THAT(Outcome({Host({Rank(0, R"("exited": true)")})}), HasSubstr("has ended"));
}

TEST(Judge, NumbersTheHostsInOrderIfEachCountsFromZero) {
  const std::string guess = R"(, "rank_guessed_from": "the order of the launch")";
  const std::string waits = Waits("BARRIER", 30) + guess;
  EXPECT_EQ(Outcome({Host({Rank(0, waits), Rank(1, waits)}),
                     Host({Rank(0, waits), Rank(1, kIdle + guess)}, "b")}),
            "rank_stuck 3");
}

TEST(Judge, AsksForTheOtherHosts) {
  const Verdict verdict =
      Judge({Host({Rank(0, Waits("BARRIER", 30) + R"(, "world_size": 4)")})}).value();
  EXPECT_TRUE(verdict.lacks_hosts);
  EXPECT_THAT(verdict.text, HasSubstr("Ranks 1-3 were not seen"));
}

// The main thread is in `frames`, and then in the user's code. A second one waits in recv.
std::string Listens(int peer, const std::string& frames = "") {
  return absl::StrCat(
      R"("waits": [{"kind": "WAIT_KIND_CALL", "operation": "OPERATION_RECV", "thread": 2, )",
      R"("seconds": 900, "peer": )", peer, R"(}], "stacks": {"threads": [{"id": 1, "frames": [)",
      frames, R"({"file": "train.py", "user_code": true}]}]}, )");
}

TEST(Judge, AThreadThatListensIsNoHang) {
  EXPECT_THAT(Outcome({Host({Rank(0, Listens(1) + kMoves), Rank(1, Listens(0) + kMoves)})}),
              HasSubstr("making progress"));
  EXPECT_EQ(Outcome({Host({Rank(0, Listens(1) + kIdle), Rank(1, Waits("BARRIER", 30))})}),
            "rank_stuck 0");
}

TEST(Judge, AThreadThatIsJoinedCounts) {
  const std::string joins = R"({"file": "/lib/threading.py", "function": "Thread.join"}, )";
  const std::string idle = R"("activity": {"idle_seconds": 99, "network_idle_seconds": 99})";
  EXPECT_EQ(Outcome({Host({Rank(0, Listens(1, joins) + idle), Rank(1, Listens(0, joins) + idle)})}),
            "deadlock 0,1");
}

TEST(Judge, ARankThatHasComeToANewCallMoves) {
  EXPECT_THAT(
      Outcome({Host({Rank(0, Waits("BARRIER", 1) + R"(, "moved": true)"), Rank(1, kAsleep)})}),
      HasSubstr("making progress"));
}

std::string Refusal(const std::vector<v1::HostSample>& samples) {
  return std::string(Judge(samples).status().message());
}

TEST(Judge, RefusesTheSamplesOfTwoJobs) {
  EXPECT_THAT(Refusal({Host({Rank(0, kIdle)}), Host({Rank(0, kIdle)}, "b")}),
              HasSubstr("host b has a second rank 0, so it is of another job"));
}

TEST(Judge, OneRankTwiceIsOfOneJobIfEitherHasYetToJoin) {
  const std::string joins = R"("waits": [{"kind": "WAIT_KIND_JOIN", "seconds": 30}])";
  EXPECT_EQ(Refusal({Host({Rank(0, joins)}), Host({Rank(0, kIdle)}, "b")}), "");
  EXPECT_EQ(Refusal({Host({Rank(0, kIdle)}), Host({Rank(0, joins)}, "b")}), "");
}

TEST(Judge, RefusesWhatAttachDoesNotWrite) {
  EXPECT_THAT(Refusal({Host({})}), HasSubstr("holds no process"));
  EXPECT_THAT(Refusal({Host({Rank(0, Waits("BARRIER", -1))})}), HasSubstr("cannot be right"));
  EXPECT_THAT(Refusal({Host({Rank(0, R"("waits": [{"kind": "WAIT_KIND_NEWER"}])")})}),
              HasSubstr("upgrade hangdog"));
  EXPECT_THAT(
      render::SampleFromJson(R"({"sample_format_version": 2, "host": 1})").status().message(),
      HasSubstr("upgrade hangdog"));
}

TEST(Judge, RefusesNumbersThatNoJobHas) {
  EXPECT_FALSE(Judge({Host({Rank(-7, kIdle)})}).ok());
  EXPECT_FALSE(Judge({Host({Rank(0, R"("world_size": 2000000000)")})}).ok());
}

}  // namespace
}  // namespace hangdog::samples
