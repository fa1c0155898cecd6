#include "absl/strings/str_format.h"
#include "tests/server/rendezvous/fixture.h"

namespace hangdog::hub {
namespace {

class MeetingsTest : public HubFixture {
 public:
  // The client's name is its host's, with anything after a colon left out.
  const v1::CallResponse* Rank(const std::string& client, int size, const std::string& more,
                               const std::string& outside = "") {
    return Call(client, absl::StrFormat(
                            "%s timeout_seconds: 60 join { party: PARTY_RANKS min_size: %d "
                            "max_size: %d member: '%s' host: '%s' %s }",
                            outside, size, size, client, client.substr(0, client.find(':')), more));
  }

  const v1::CallResponse* Node(const std::string& host, int least, int most) {
    return Call(host,
                absl::StrFormat("timeout_seconds: 600 join { party: PARTY_NODES min_size: %d "
                                "max_size: %d last_call_seconds: 30 member: '%s' host: '%s' }",
                                least, most, host, host));
  }

  void Hold(const std::string& host, int known = 0) {
    const v1::Seat seat = Answer(host)->seat();
    Call(host + " holds",
         absl::StrFormat("attempt: %d rank: %d hold: %d", seat.attempt(), seat.rank(), known));
  }
};

TEST_F(MeetingsTest, AssignsTheFreeRanksInOrderOfHostAndIndex) {
  Rank("node10:a", 5, "local_index: 0");
  Rank("node2:a", 5, "local_index: 1 pid: 7");
  Rank("zebra", 5, "rank: 1");
  EXPECT_EQ(Shown(Rank("node2:b", 5, "local_index: 0 pid: 9")), "waits");
  Rank("alpha", 5, "");
  int rank = 0;
  for (const char* client : {"alpha", "zebra", "node2:b", "node2:a", "node10:a"}) {
    EXPECT_EQ(Answer(client)->seat().rank(), rank++) << client;
    EXPECT_EQ(Answer(client)->seat().size(), 5);
  }
}

TEST_F(MeetingsTest, RefusesOnlyTheNewcomerAndNamesBothSides) {
  Rank("a", 2, "rank: 0 pid: 11");
  EXPECT_THAT(Rank("b", 2, "rank: 0 pid: 22"),
              Fails(v1::FAULT_REFUSED, "pid 22 on b claims rank 0, which pid 11 on a has taken"));
  EXPECT_THAT(Rank("b", 3, "rank: 1 pid: 22"),
              Fails(v1::FAULT_REFUSED,
                    "rank 1 (pid 22 on b) gave world size 3 where rank 0 (pid 11 on a) gave world "
                    "size 2"));
  EXPECT_THAT(Rank("b", 2, "rank: 2"), Fails(v1::FAULT_REFUSED, "rank 2 does not fit"));
  EXPECT_THAT(Rank("b", 131073, ""), Fails(v1::FAULT_REFUSED, "limit of 131072"));
  EXPECT_EQ(Shown(Rank("b", 2, "rank: 1")), "attempt: 1 rank: 1 size: 2");
  EXPECT_EQ(Shown(Answer("a")), "attempt: 1 size: 2");
}

TEST_F(MeetingsTest, ATimeoutListsWhoIsMissing) {
  Rank("a:0", 5, "rank: 0");
  Rank("a:1", 5, "rank: 1");
  Rank("b", 5, "rank: 4");
  Pass(absl::Seconds(60));
  for (const char* client : {"a:0", "a:1", "b"}) {
    EXPECT_THAT(Answer(client),
                Fails(v1::FAULT_TIMED_OUT,
                      "ranks 2-3 are missing: 3 of 5 ranks arrived (ranks 0-1 on a; rank 4 on b)"));
  }
}

TEST_F(MeetingsTest, ARankThatHasGoneGivesUpItsPlace) {
  Rank("a", 2, "rank: 0");
  Call("a", "leave {}");
  Rank("b", 2, "rank: 0");
  lines.erase("b");
  EXPECT_EQ(Shown(Rank("c", 2, "rank: 0")), "waits");
  EXPECT_EQ(Shown(Rank("d", 2, "rank: 1")), "attempt: 1 rank: 1 size: 2");
}

TEST_F(MeetingsTest, ASeatThatWasNotHeardOfIsToldAgainAfterARestart) {
  Rank("a", 2, "rank: 1", "sequence: 1");
  Rank("b", 2, "rank: 0");
  Restart();
  EXPECT_EQ(Shown(Rank("a", 2, "rank: 1", "sequence: 1")), "attempt: 1 rank: 1 size: 2");
  EXPECT_EQ(Shown(Rank("a", 1, "", "sequence: 2")), "attempt: 2 size: 1");
}

TEST_F(MeetingsTest, EachAttemptHasItsOwnKeysAndTheLatestAreKept) {
  Node("launcher", 1, 1);
  Rank("a", 1, "");
  Call("a", "attempt: 2 set { keys: 'k' values: 'old' }");
  for (int i = 0; i < 7; ++i) Rank("a", 1, "");
  EXPECT_EQ(Shown(Call("a", "attempt: 3 count {}")), "");
  EXPECT_EQ(Shown(Call("a", "attempt: 2 count {}")), "number: 1");
  Rank("a", 1, "");
  EXPECT_THAT(Call("a", "attempt: 2 count {}"), Fails(v1::FAULT_REFUSED, "keeps the latest 8"));
  EXPECT_EQ(Shown(Call("a", "attempt: 1 count {}")), "");
}

TEST_F(MeetingsTest, NodesStartAfterTheLastCallAndMakeWayForANewcomer) {
  Node("a", 1, 3);
  Pass(absl::Seconds(29));
  EXPECT_EQ(Shown(Answer("a")), "waits");
  Pass(absl::Seconds(1));
  Hold("a");
  Node("b", 1, 3);
  Pass(absl::Seconds(1));
  EXPECT_EQ(Shown(Answer("a holds")), "number: 1");
  Hold("a", 1);
  Pass(absl::Seconds(100));
  EXPECT_EQ(Shown(Answer("b")), "waits");
  EXPECT_EQ(Shown(Node("a", 1, 3)), "attempt: 2 size: 2");
  EXPECT_EQ(Shown(Answer("b")), "attempt: 2 rank: 1 size: 2");
}

TEST_F(MeetingsTest, ASpareDisturbsNobodyAndTakesOnlyASeatThatIsFree) {
  Node("a", 2, 2);
  Node("b", 2, 2);
  Hold("a");
  Hold("b");
  Node("spare", 2, 2);
  Pass(absl::Seconds(100));
  EXPECT_EQ(Shown(Answer("b holds")), "waits");
  EXPECT_EQ(Shown(Node("a", 2, 2)), "waits");
  EXPECT_EQ(Shown(Node("b", 2, 2)), "attempt: 2 rank: 1 size: 2");
  Hold("a");
  Hold("b");
  Call("b holds", "leave {}");
  EXPECT_EQ(Shown(Node("a", 2, 2)), "attempt: 3 size: 2");
  EXPECT_EQ(Shown(Answer("spare")), "attempt: 3 rank: 1 size: 2");
}

TEST_F(MeetingsTest, ASeatOutlastsAMomentWithNoLine) {
  Node("a", 1, 1);
  Hold("a");
  Node("spare", 1, 1);
  lines.erase("a holds");
  Pass(absl::Seconds(4));
  EXPECT_EQ(Shown(Answer("spare")), "waits");
  Pass(absl::Seconds(1));
  EXPECT_EQ(Shown(Answer("spare")), "attempt: 2 size: 1");
}

TEST_F(MeetingsTest, ANodeOfAnotherSizeDoesNotDisturbThoseThatRun) {
  Node("a", 1, 4);
  Pass(absl::Seconds(30));
  Hold("a");
  EXPECT_THAT(Node("stray", 2, 4), Fails(v1::FAULT_REFUSED, "--nnodes=2:4 where pid 0 on a gave"));
  Pass(absl::Seconds(1));
  EXPECT_EQ(Shown(Answer("a holds")), "waits");
}

TEST_F(MeetingsTest, AfterARestartSeatsAreKeptUntilTheirNodesAreBack) {
  Node("a", 1, 1);
  Restart();
  EXPECT_EQ(Shown(Node("spare", 1, 1)), "waits");
  Hold("a");
  Pass(absl::Seconds(600));
  EXPECT_THAT(Answer("spare"), Fails(v1::FAULT_TIMED_OUT, "waiting for a seat: attempt 1"));
}

TEST_F(MeetingsTest, ClosingTurnsAwayThisRunButNotTheNext) {
  Node("a", 2, 2);
  Node("b", 2, 2);
  Hold("b");
  Node("spare", 2, 2);
  Call("a", "attempt: 1 close {}");
  EXPECT_THAT(Answer("spare"), Fails(v1::FAULT_CLOSED, "closed"));
  EXPECT_THAT(Answer("b holds"), Fails(v1::FAULT_CLOSED, "closed"));
  Restart();
  EXPECT_THAT(Node("b", 2, 2), Fails(v1::FAULT_CLOSED, "closed"));
  Node("c", 2, 2);
  Call("b", "attempt: 1 close {}");
  EXPECT_EQ(Shown(Node("d", 2, 2)), "attempt: 2 rank: 1 size: 2");
}

}  // namespace
}  // namespace hangdog::hub
