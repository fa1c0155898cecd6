#include "server/render/text.h"

#include <algorithm>
#include <string>

#include "common/text/layout.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "server/render/stack_tree.h"
#include "tests/server/render/fixture.h"

namespace hangdog::render {
namespace {

using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;

int LineCount(const std::string& text) { return static_cast<int>(std::ranges::count(text, '\n')); }

v1::ThreadStack& AddRank(v1::Incident& incident, int rank) {
  v1::ProcessStacks& process = *incident.add_processes();
  process.set_role("rank");
  process.set_rank(rank);
  process.set_source("attached");
  return *process.add_threads();
}

void AddFrame(v1::ThreadStack& thread, const std::string& file, int line, bool user_code) {
  v1::Frame& frame = *thread.add_frames();
  frame.set_file(file);
  frame.set_line(line);
  frame.set_user_code(user_code);
}

TEST(VerdictText, NamesTheCulpritsLineWhenOnlyOthersHaveRows) {
  v1::Incident incident;
  incident.set_summary("rank 1 raised ValueError: bad");
  incident.add_locations()->set_file("data.py");
  incident.mutable_locations(0)->set_line(7);
  v1::Row& row = *incident.add_rows();
  row.set_who("rank 0");
  row.mutable_where()->set_file("train.py");
  EXPECT_THAT(VerdictText(incident, ""), HasSubstr("\n  at data.py:7\n  rank 0   train.py\n"));
}

TEST(VerdictText, HasHeadlineRowsEvidenceAdviceAndPath) {
  EXPECT_EQ(
      VerdictText(Mismatch(), "r/incident-001.txt"),
      R"(hangdog: fatal: rank 0 called barrier where ranks 1-3 called all_reduce (collective #212, default group)

  rank 0      barrier                    train.py:88 in save_checkpoint
  ranks 1-3   all_reduce float32[4160]   train.py:61 in train_step (DDP backward)

  All ranks agreed on the 211 collectives before it.

  Every rank must make the same collective calls in the same order. Rank 0 reached this one alone:
  call save_checkpoint on all ranks, or take the barrier out of it.

hangdog: stopped the job 1.4 s after it hung. Stacks and history: r/incident-001.txt
)");
}

TEST(VerdictText, EitherPartOfTheLastLineMayBeEmpty) {
  v1::Incident incident = Mismatch();
  EXPECT_THAT(VerdictText(incident, ""),
              EndsWith("\nhangdog: stopped the job 1.4 s after it hung.\n"));
  incident.clear_outcome();
  EXPECT_THAT(VerdictText(incident, "p"), EndsWith("\nhangdog: Stacks and history: p\n"));
  EXPECT_THAT(VerdictText(incident, ""), EndsWith("out of it.\n"));
}

TEST(VerdictText, NamesThePlaceWhenThereAreNoRows) {
  v1::Incident incident = Mismatch();
  incident.clear_rows();
  EXPECT_THAT(VerdictText(incident, ""), HasSubstr("\n  at train.py:88 in save_checkpoint\n"));
  incident.set_summary("rank 0 is stuck at train.py:88");
  EXPECT_THAT(VerdictText(incident, ""), Not(HasSubstr("\n  at ")));
}

TEST(VerdictText, StaysShortAndLeavesTheRestToTheFullText) {
  v1::Incident incident = Mismatch();
  for (int i = 0; i < 50; ++i) {
    *incident.add_rows() = incident.rows(0);
    incident.add_evidence("Here is one more piece of evidence, number " + std::to_string(i) + ".");
    incident.add_advice("Here is one more thing that could be done about it.");
  }
  const std::string verdict = VerdictText(incident, "p");
  EXPECT_LE(LineCount(verdict), 15);
  EXPECT_THAT(verdict, HasSubstr("... and 49 more"));
  EXPECT_THAT(verdict, HasSubstr("All ranks agreed"));
  EXPECT_THAT(verdict, HasSubstr("take the barrier out"));
  EXPECT_THAT(FullText(incident), HasSubstr("number 49."));
  incident.set_evidence(0, std::string(100000, 'x'));
  EXPECT_LT(VerdictText(incident, "p").size(), 2000);
}

TEST(RecoveredText, IsOneLine) {
  v1::Incident incident;
  incident.set_summary("rank 2 is\nstuck");
  EXPECT_EQ(RecoveredText(incident),
            "hangdog: recovered: the job moved on (was: rank 2 is stuck)\n");
}

TEST(Wrap, KeepsAPathWithSpacesWhole) {
  const std::string start(80, 'x');
  EXPECT_EQ(Wrap(start + R"( C:\Users\Ann Mary Lee\train.py is it)", "", ""),
            (Lines{start, R"(C:\Users\Ann Mary Lee\train.py is it)"}));
}

TEST(Sanitized, RemovesWhatATerminalWouldObey) {
  EXPECT_EQ(Sanitized("\x1b[31mred\x1b[0m \x1b]0;title\x07-\r\n\tx"), "red - x");
  EXPECT_EQ(Sanitized("a\b\x1b\xC2\x9B\xFF\u202E\u202C训"), "a??????训");
}

TEST(FullText, NoFieldCarriesAnEscape) {
  v1::Incident incident = Mismatch();
  v1::ProcessStacks& process = *incident.mutable_processes(0);
  v1::ThreadStack& thread = *process.mutable_threads(1);
  for (std::string* text :
       {incident.mutable_summary(), incident.mutable_kind(), incident.mutable_outcome(),
        incident.mutable_evidence(0), incident.mutable_advice(0), incident.mutable_limits(0),
        incident.mutable_rows(0)->mutable_what(), incident.mutable_locations(0)->mutable_file(),
        process.mutable_host(), process.mutable_source(), process.mutable_source_note(),
        thread.mutable_name(), thread.mutable_waits_for(),
        thread.mutable_frames(0)->mutable_function()}) {
    *text += "\x1b[2J\x1b\r";
  }
  const std::string text =
      FullText(incident) + VerdictText(incident, "\x1b") + RecoveredText(incident);
  EXPECT_EQ(text.find_first_of("\x1b\r"), std::string::npos);
}

TEST(FullText, HasLimitsHistoryAndSources) {
  const std::string text = FullText(Mismatch());
  EXPECT_THAT(text, HasSubstr("Reduce ops are not visible"));
  EXPECT_THAT(text, HasSubstr("#211 all_reduce"));
  EXPECT_THAT(text,
              HasSubstr("Rank 3 (pid 103 on node1): from the process's own dump. Why: attaching"));
}

TEST(StackTree, MergesRanksAndHangsThreadsAndWorkersFromThem) {
  EXPECT_EQ(Paragraphs({StackTree(Mismatch())}), R"(
  ranks 0-3
      torch/multiprocessing/spawn.py:90 in _wrap
    +- rank 0 (pid 100 on node1)  <-- to blame
    |    > /work/train.py:104 in main
    |    > /work/train.py:88 in save_checkpoint
    |      torch/distributed/distributed_c10d.py:4811 in barrier
    |      [native] libc.so.6 in pthread_cond_wait
    |    +- thread uploader of rank 0
    |    |    > /work/upload.py:12 in push
    |    |      waits for a lock on /work/upload.lock (pid 120)
    |    +- worker of rank 0 (pid 120 on node1)
    |         > /work/data.py:30 in __getitem__
    +- ranks 1-3
         > /work/train.py:102 in main
         > /work/train.py:61 in train_step
           torch/_tensor.py:648 in backward
)");
}

void Attach(v1::Incident& incident, const std::string& title, const std::string& text,
            const std::string& missing = "") {
  v1::Attachment& attachment = *incident.add_attachments();
  attachment.set_title(title);
  attachment.set_text(text);
  attachment.set_missing(missing);
}

TEST(Attachments, EndTheFullTextAndSurviveJson) {
  v1::Incident incident = Mismatch();
  Attach(incident, "Recorder", "", "it is\noff");
  Attach(incident, "RAS\x1b[2J", "Job summary\r\n\n  1   \x1b[31m2\x07\n");
  EXPECT_EQ(FullText(incident), FullText(Mismatch()) + R"(
RAS
  Job summary

    1   2?

Asked for, but missing
  Recorder: it is off
)");
  EXPECT_EQ(VerdictText(incident, ""), VerdictText(Mismatch(), ""));
  EXPECT_EQ(IncidentFromJson(ToJson(incident))->SerializeAsString(), incident.SerializeAsString());
}

TEST(Attachments, AreBounded) {
  v1::Incident incident = Mismatch();
  Attach(incident, "Long", std::string(9000, 'x') + std::string(1000, '\n') + "the end\n");
  for (int i = 0; i < 999; ++i) Attach(incident, "Short", "a");
  const std::string text = FullText(incident);
  EXPECT_LT(text.size(), FullText(Mismatch()).size() + 1500);
  EXPECT_THAT(text, HasSubstr("801 more lines are in the JSON file ...\n  the end\n"));
  EXPECT_THAT(text, EndsWith("950 more attachments in the JSON file\n"));
}

TEST(StackTree, ShowsProcessesWithNoStackOrNoOwner) {
  v1::Incident incident = Mismatch();
  incident.mutable_processes(1)->set_rank(-1);
  incident.mutable_processes(2)->clear_threads();
  const std::string text = Paragraphs({StackTree(incident)});
  EXPECT_THAT(text, HasSubstr("\n  worker (pid 120 on node1)\n    > /work/data.py:30"));
  EXPECT_THAT(text, HasSubstr("\n  rank 1 (pid 101 on node1)\n      (no stack)"));
}

TEST(StackTree, FoldsLibraryFramesAndRecursion) {
  v1::Incident incident;
  v1::ThreadStack& thread = AddRank(incident, 0);
  for (int i = 0; i < 900; ++i) AddFrame(thread, "walk.py", 5, true);
  for (int i = 1; i <= 40; ++i) AddFrame(thread, "lib.py", i, false);
  EXPECT_EQ(Paragraphs({StackTree(incident)}), R"(
  rank 0
      lib.py:40
      lib.py:39
      ... 36 more library frames
      lib.py:2
      lib.py:1
    > walk.py:5 (900 times)
)");
}

TEST(StackTree, StaysShortForAHugeJobAndKeepsTheOddAndTheCommon) {
  v1::Incident incident;
  incident.add_culprit_ranks(4321);
  for (int rank = 0; rank < 16384; ++rank) {
    v1::ThreadStack& thread = AddRank(incident, rank);
    AddFrame(thread, "train.py", rank < 8000 ? 100 + rank : 50, true);
    AddFrame(thread, "train.py", 1, true);
    incident.mutable_processes(rank)->set_source("own_dump");
    incident.mutable_processes(rank)->set_source_note("pid " + std::to_string(rank));
  }
  const std::string text = FullText(incident);
  EXPECT_LT(LineCount(text), 120);
  EXPECT_THAT(text, HasSubstr("> train.py:1\n    +- rank 4321  <-- to blame\n"));
  EXPECT_THAT(text, HasSubstr("+- ranks 8000-16383\n"));
  EXPECT_THAT(text, HasSubstr("7969 more stacks"));
}

}  // namespace
}  // namespace hangdog::render
