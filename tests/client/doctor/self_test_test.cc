#include "client/doctor/self_test.h"

#include "common/text/format.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "proto/util/vocabulary.h"

namespace hangdog::doctor {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

SelfTestFacts Caught() {
  v1::Incident incident = NewIncident(kind::kDeadlock, severity::kFatal, "they wait");
  for (const int rank : {0, 1}) {
    incident.add_culprit_ranks(rank);
    v1::Frame& place = *incident.add_locations();
    place.set_function("hang_on_purpose");
    place.set_line(20 + rank);
    v1::ProcessStacks& process = *incident.add_processes();
    process.set_source(stack_source::kAttached);
    *process.add_threads()->add_frames() = place;
  }
  return {.result = {.exit = {.code = 124}}, .hanging = true, .incident = incident};
}

// The topics that have a problem, each with its severity.
std::vector<std::string> Problems(const SelfTestFacts& facts) {
  std::vector<std::string> problems;
  for (const Check& check : JudgeSelfTest(facts)) {
    if (check.problem) problems.push_back(check.topic + " " + check.problem->severity());
  }
  return problems;
}

TEST(SelfTest, PassesOnlyWithTheRightCauseAndLines) {
  EXPECT_THAT(Problems(Caught()), ElementsAre());
  SelfTestFacts facts = Caught();
  facts.incident->set_kind(kind::kRankStuck);
  EXPECT_THAT(Problems(facts), ElementsAre("Verdict fatal"));
  facts = Caught();
  facts.incident->mutable_locations(1)->set_function("train");
  EXPECT_THAT(Problems(facts), ElementsAre("Verdict fatal"));
}

TEST(SelfTest, AMissedHangQuotesHangdogsNotice) {
  const std::vector<Check> checks = JudgeSelfTest(
      {.result = {.err = "hangdog: this job is no longer watched\r\nnoise\r\n"}, .hanging = true});
  ASSERT_TRUE(checks.back().failed());
  EXPECT_THAT(checks.back().problem->evidence(), ElementsAre(HasSubstr("no longer watched")));
}

TEST(SelfTest, AJobThatHangdogDidNotEndFails) {
  SelfTestFacts facts = Caught();
  facts.gave_up = true;
  EXPECT_THAT(Problems(facts), ElementsAre("Ending fatal"));
  facts = Caught();
  facts.result.exit.code = 1;
  EXPECT_THAT(Problems(facts), ElementsAre("Ending fatal"));
}

TEST(SelfTest, ACallSiteIsNoStack) {
  SelfTestFacts facts = Caught();
  facts.incident->mutable_processes(0)->set_source(stack_source::kLastCallSite);
  EXPECT_THAT(Problems(facts), ElementsAre("Stacks warning"));
}

TEST(SelfTest, AnEarlierFailureKeepsItsOwnVerdict) {
  SelfTestFacts facts = {.incident =
                             NewIncident(kind::kCommitLimit, severity::kFatal, "it is full")};
  const std::vector<Check> checks = JudgeSelfTest(facts);
  ASSERT_EQ(checks.size(), 1U);
  EXPECT_EQ(checks[0].problem->kind(), kind::kCommitLimit);
  facts.incident.reset();
  EXPECT_THAT(Problems(facts), ElementsAre("Test job fatal"));
}

}  // namespace
}  // namespace hangdog::doctor
