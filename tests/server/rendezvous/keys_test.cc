#include "absl/strings/str_cat.h"
#include "common/rpc/limits.h"
#include "tests/server/jobs/fixture.h"

namespace hangdog::jobs {
namespace {

using KeysTest = RegistryFixture;

TEST_F(KeysTest, AGetWaitsUntilAllItsKeysAreThere) {
  EXPECT_EQ(Shown(Call("a", "get { keys: ['x', 'y'] }")), "waits");
  Call("b", "set { keys: 'y' values: '' }");
  Call("b", "add { key: 'x' amount: 2 }");
  EXPECT_EQ(Shown(Answer("a")), R"(values: "2" values: "")");
}

TEST_F(KeysTest, AKeyThatWasDeletedMeanwhileIsAwaitedAgain) {
  Call("b", "set { keys: 'x' values: '1' }");
  Call("a", "wait { keys: ['x', 'y'] }");
  EXPECT_EQ(Shown(Call("b", "remove { keys: ['x', 'z'] }")), "number: 1");
  Call("b", "set { keys: 'y' values: '2' }");
  EXPECT_EQ(Shown(Answer("a")), "waits");
  Call("b", "append { keys: 'x' values: '3' }");
  EXPECT_EQ(Shown(Answer("a")), "");
}

TEST_F(KeysTest, CompareSetAnswersAsTorchDoes) {
  EXPECT_EQ(Shown(Call("a", "compare_set { key: 'k' expected: 'x' desired: 'y' }")),
            R"(values: "x")");
  EXPECT_EQ(Shown(Call("a", "check { keys: 'k' }")), "");
  EXPECT_EQ(Shown(Call("a", "compare_set { key: 'k' desired: 'y' }")), R"(values: "y")");
  EXPECT_EQ(Shown(Call("a", "compare_set { key: 'k' desired: 'z' }")), R"(values: "y")");
  EXPECT_EQ(Shown(Call("a", "compare_set { key: 'k' expected: 'y' desired: 'z' }")),
            R"(values: "z")");
}

TEST_F(KeysTest, AWriteThatIsSentAgainAfterARestartCountsOnce) {
  EXPECT_EQ(Shown(Call("a", "sequence: 7 add { key: 'n' amount: 5 }")), "number: 5");
  EXPECT_EQ(Shown(Call("b", "add { key: 'n' amount: 1 }")), "number: 6");
  Restart();
  EXPECT_EQ(Shown(Call("a", "sequence: 7 add { key: 'n' amount: 5 }")), "number: 5");
  EXPECT_EQ(Shown(Call("a", "sequence: 8 add { key: 'n' amount: 5 }")), "number: 11");
  EXPECT_THAT(Call("a", "sequence: 7 add { key: 'n' amount: 5 }"),
              Fails(v1::FAULT_REFUSED, "a later call"));
  EXPECT_EQ(Shown(Call("b", "get { keys: 'n' }")), R"(values: "11")");
}

TEST_F(KeysTest, AWriteCountsOnceThoughItsConnectionBroke) {
  Call("a", "sequence: 7 add { key: 'n' amount: 5 }");
  Call("a", "sequence: 7 leave {}");
  Pass(absl::Seconds(1));
  EXPECT_EQ(Shown(Call("a", "sequence: 7 add { key: 'n' amount: 5 }")), "number: 5");
}

TEST_F(KeysTest, JobsAreKeptApart) {
  Call("a", R"(job: "one'; --" set { keys: 'k\000a' values: '1' })");
  EXPECT_EQ(Shown(Call("a", "job: '../two' count {}")), "");
  EXPECT_EQ(Shown(Call("a", R"(job: "one'; --" list {})")), R"(values: "k\000a")");
}

TEST_F(KeysTest, AWaitThatRunsOutNamesTheKeysAndTheRankThatIsMissing) {
  for (const char* rank : {"0", "1", "2"}) {
    Call(rank,
         absl::StrCat("join { kind: MEMBER_KIND_RANKS min_size: 3 max_size: 3 host: 'box' pid: 8",
                      rank, " member: '", rank, "' rank: ", rank, "}"));
  }
  Call("0", "attempt: 1 set { keys: 'a' values: '' }");
  Call("0", "attempt: 1 rank: 0 timeout_seconds: 5 wait { keys: ['a', 'b'] }");
  Call("1", "attempt: 1 rank: 1 timeout_seconds: 5 get { keys: 'b' }");
  Pass(absl::Seconds(4));
  EXPECT_EQ(Shown(Answer("0")), "waits");
  Pass(absl::Seconds(1));
  for (const char* rank : {"0", "1"}) {
    EXPECT_THAT(Answer(rank), Fails(v1::FAULT_TIMED_OUT,
                                    "the key 'b'; missing from the wait: rank 2 (pid 82 on box)"));
  }
}

TEST_F(KeysTest, ARefusedCallChangesNothing) {
  Call("a", "set { keys: ['word', 'big'] values: ['x', '9223372036854775807'] }");
  EXPECT_THAT(Call("a", "add { key: 'word' amount: 1 }"), Fails(v1::FAULT_REFUSED, "whole number"));
  EXPECT_THAT(Call("a", "add { key: 'big' amount: 1 }"), Fails(v1::FAULT_REFUSED, "64 bits"));
  EXPECT_THAT(Call("a", absl::StrCat("append { keys: ['big', 'word'] values: ['1', '",
                                     std::string(kMaxValueBytes, 'v'), "'] }")),
              Fails(v1::FAULT_REFUSED, "may not grow past 8 MB"));
  EXPECT_EQ(Shown(Call("a", "get { keys: ['word', 'big'] }")),
            R"(values: "x" values: "9223372036854775807")");
}

TEST_F(KeysTest, LimitsAreRefusedByName) {
  EXPECT_THAT(Call("a", "get { keys: '" + std::string(kMaxKeyBytes + 1, 'k') + "' }"),
              Fails(v1::FAULT_REFUSED, "limit of 4096"));
  EXPECT_THAT(Call("a", "job: '" + std::string(kMaxJobNameBytes + 1, 'j') + "' count {}"),
              Fails(v1::FAULT_REFUSED, "1 to 128 bytes"));
  EXPECT_THAT(Call("a", "job: 'a\\nb' count {}"), Fails(v1::FAULT_REFUSED, "control characters"));
  EXPECT_THAT(Call("a", "set { keys: 'k' }"), Fails(v1::FAULT_REFUSED, "one value for each key"));
  EXPECT_THAT(Call("a", "attempt: 3 count {}"), Fails(v1::FAULT_REFUSED, "no attempt 3"));
  EXPECT_THAT(Call("a", ""), Fails(v1::FAULT_REFUSED, "does not know this call"));
}

TEST_F(KeysTest, AValueInAQueueGoesToOneCallerAndOnlyOnce) {
  const std::string pop = "sequence: 1 queue_pop { keys: 'q' block: true }";
  Call("a", pop);
  Call("b", pop);
  Call("c", "queue_push { keys: 'q' values: 'first' }");
  EXPECT_EQ(Shown(Answer("a")), "values: \"first\"");
  EXPECT_EQ(Shown(Answer("b")), "waits");
  Restart();
  EXPECT_EQ(Shown(Call("a", pop)), "values: \"first\"");
  EXPECT_EQ(Shown(Call("c", "queue_pop { keys: 'q' }")), "");
  EXPECT_THAT(Call("c", "queue_pop {}"), Fails(v1::FAULT_REFUSED, "one queue"));
}

TEST_F(KeysTest, AFullJobTakesNoMoreKeysUntilOneIsDeleted) {
  Call("a", "set { keys: 'first' values: '' }");
  Stop();
  EXPECT_TRUE((*storage::OpenState(folder))
                  ->Transact([](storage::Transaction& transaction) {
                    transaction.Run("UPDATE jobs SET key_count = ?", {kMaxKeysInJob});
                  })
                  .ok());
  Restart();
  EXPECT_THAT(Call("a", "set { keys: 'second' values: '' }"),
              Fails(v1::FAULT_REFUSED, "may keep 1000000 keys"));
  Call("a", "remove { keys: 'first' }");
  EXPECT_EQ(Shown(Call("a", "set { keys: 'second' values: '' }")), "");
}

}  // namespace
}  // namespace hangdog::jobs
