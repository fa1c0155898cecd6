// Mismatches that complete, from the agents' event logs on several hosts to the coordinator's
// incident.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <deque>
#include <functional>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/agent/events/host_groups.h"
#include "tests/client/agent/events/fake_rank.h"
#include "tests/server/coordinator/exchange.h"

namespace hangdog {
namespace {

using agent::At;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr int64_t kCalls = 100'000;
// The ids of names. A site's id is its line.
constexpr uint32_t kFloat = 1;
constexpr uint32_t kMin = 2;
constexpr uint32_t kMax = 3;
constexpr uint32_t kUsualLine = 10;
constexpr uint32_t kOddLine = 20;

class TwoHostsTest : public testing::Test {
 protected:
  struct Host {
    std::deque<agent::FakeRank> ranks;
    int first_rank = 0;
    int64_t calls = 0;
    v1::WatchRequest report;
    bool exited = false;
    bool must_stay = false;
    std::map<int, v1::Incident> incidents;
    size_t largest_report = 0;
  };

  // The first host has one rank, and the second has the rest.
  void Start(int world_size = 2) {
    b.first_rank = 1;
    a.report.set_host("a");
    b.report.set_host("b");
    for (int rank = 0; rank < world_size; ++rank) {
      agent::FakeRank& made = (rank == 0 ? a : b).ranks.emplace_back(rank, world_size);
      for (const char* definition :
           {R"("id": 1, "name": "float32")", R"("id": 2, "name": "MIN")",
            R"("id": 3, "name": "MAX")", R"("id": 10, "site": {"file": "train.py", "line": 10})",
            R"("id": 20, "site": {"file": "train.py", "line": 20})"}) {
        made.Note(absl::StrCat(R"({"definition": {)", definition, "}}"));
      }
    }
    Settle();
  }

  void Plant(int odd_rank, int64_t number) {
    alter = [=, earlier = alter](int rank, HangdogEvent& call) {
      if (rank == odd_rank && call.number == number) {
        call.site = kOddLine;
        call.signature.reduce_op = kMax;
      }
      earlier(rank, call);
    };
  }

  // Has the host's ranks make the calls of a loop up to this one.
  void Run(Host& host, int64_t until) {
    while (host.calls < until) {
      const int64_t number = ++host.calls;
      int rank = host.first_rank;
      for (agent::FakeRank& writer : host.ranks) {
        HangdogEvent call = {.type = HANGDOG_EVENT_CALL,
                             .thread = 7,
                             .call = static_cast<uint64_t>(number),
                             .site = kUsualLine,
                             .group = 1,
                             .number = number,
                             .signature = {.operation = operation::kAllReduce,
                                           .elements = 1 + (number % 7),
                                           .dtype = kFloat,
                                           .reduce_op = kMin}};
        alter(rank, call);
        if (!is_lost(rank, number)) {
          writer.Event(call, /*after_gap=*/is_lost(rank, number - 1));
          writer.End(number);
        }
        ++rank;
      }
      if (number % 1000 == 0) Poll(host);
    }
  }

  static void Poll(Host& host) {
    std::vector<agent::MembershipLog*> memberships;
    memberships.reserve(host.ranks.size());
    for (agent::FakeRank& rank : host.ranks) memberships.push_back(rank.membership());
    agent::CompareCalls(memberships);
  }

  void Report(Host& host) {
    v1::WatchRequest& report = host.report;
    if (report.last()) return;
    now += 0.1;
    Poll(host);
    report.clear_processes();
    report.set_sequence(report.sequence() + 1);
    for (const agent::FakeRank& rank : host.ranks) {
      v1::Process& process = *report.add_processes() = rank.Summary({.now = At(now)});
      process.set_id(report.processes_size());
      if (host.exited) process.mutable_exit()->set_code(0);
      for (v1::Membership& membership : *process.mutable_memberships()) {
        for (v1::Group& group : *membership.mutable_groups()) alter_report(group);
      }
    }
    report.set_last(host.exited && !host.must_stay);
    host.largest_report = std::max(host.largest_report, report.ByteSizeLong());

    const v1::WatchResponse response = Exchange(coordinator, report, At(now));
    report.set_snapshot(response.snapshot());
    report.clear_stacks();
    for (const auto& request : response.stack_requests())
      report.add_stacks()->set_request_id(request.id());
    for (const auto& update : response.incidents())
      host.incidents[update.number()] = update.incident();
    for (size_t i = 0; i < host.ranks.size(); ++i) {
      host.ranks[i].log().SetHistoryRequests(static_cast<int64_t>(i) + 1, response);
    }
    host.must_stay = response.verdict_pending();
    EXPECT_THAT(response.end_process_ids(), IsEmpty());
  }

  void Settle() {
    for (int round = 0; round < 10; ++round) {
      Report(a);
      Report(b);
    }
  }

  // With `step` calls between two reports, and the second host `lead` calls ahead at each.
  void RunBoth(int64_t step, int64_t lead = 0, int64_t calls = kCalls) {
    while (a.calls < calls) {
      Run(a, std::min(calls, a.calls + step));
      Report(a);
      Run(b, std::min(calls, a.calls + lead));
      Report(b);
    }
  }

  const v1::Incident& TheIncident() {
    EXPECT_EQ(b.incidents.size(), 1);
    EXPECT_EQ(b.incidents[1].kind(), "mismatch");
    EXPECT_EQ(b.incidents[1].severity(), "warning");
    return b.incidents[1];
  }

  void ExpectNamed(int64_t number) {
    const v1::Incident& incident = TheIncident();
    EXPECT_THAT(incident.summary(), HasSubstr(absl::StrCat("collective #", number, ",")));
    std::map<uint32_t, std::string> by_line;
    for (const v1::Row& row : incident.rows()) by_line[row.where().line()] = row.what();
    EXPECT_THAT(by_line[kUsualLine], HasSubstr("MIN"));
    EXPECT_THAT(by_line[kOddLine], HasSubstr("MAX"));
    EXPECT_THAT(incident.evidence(), testing::Contains(HasSubstr("its results are corrupt")));
    EXPECT_EQ(a.incidents.size(), 1);
  }

  coordinator::Coordinator coordinator{{}};
  Host a;
  Host b;
  double now = 1;
  std::function<void(int rank, HangdogEvent& call)> alter = [](int, HangdogEvent&) {};
  std::function<bool(int rank, int64_t number)> is_lost = [](int, int64_t) { return false; };
  std::function<void(v1::Group& group)> alter_report = [](v1::Group&) {};
};

TEST_F(TwoHostsTest, OneMismatchAmong100000CallsBetweenTwoReportsIsNamed) {
  Start();
  Plant(1, 43'210);
  RunBoth(kCalls);
  Settle();
  ExpectNamed(43'210);
  EXPECT_THAT(TheIncident().culprit_ranks(), IsEmpty());
}

TEST_F(TwoHostsTest, ItIsNamedWhileHostsReportAtDifferentCounts) {
  Start();
  Plant(0, 20'001);
  RunBoth(/*step=*/4'999, /*lead=*/3'333, kCalls - 10'000);
  ExpectNamed(20'001);
}

class AtAnEdgeTest : public TwoHostsTest, public testing::WithParamInterface<int64_t> {};

TEST_P(AtAnEdgeTest, ItIsNamedThoughTheRanksExitAtOnce) {
  Start();
  Plant(1, GetParam());
  for (Host* host : {&a, &b}) {
    Run(*host, 20'000);
    host->exited = host->must_stay = true;
    Report(*host);
  }
  Settle();
  ExpectNamed(GetParam());
  EXPECT_TRUE(a.report.last() && b.report.last());
}

// The first call, the last that is hashed, the first that is listed, and the last.
INSTANTIATE_TEST_SUITE_P(Calls, AtAnEdgeTest, testing::Values(1, 19'984, 19'985, 20'000));

class CulpritTest : public TwoHostsTest, public testing::WithParamInterface<int> {};

TEST_P(CulpritTest, IsTheMinorityOfAllHosts) {
  Start(3);
  Plant(GetParam(), 1'234);
  RunBoth(2'000, 0, 4'000);
  Settle();
  ExpectNamed(1'234);
  EXPECT_THAT(TheIncident().culprit_ranks(), ElementsAre(GetParam()));
}

INSTANTIATE_TEST_SUITE_P(AloneOrSharingAHost, CulpritTest, testing::Values(0, 2));

TEST_F(TwoHostsTest, WhereTheHistoryIsGoneTheRangeIsReported) {
  Start(3);
  alter = [](int, HangdogEvent& call) { call.signature.elements = call.number; };
  Plant(0, 1'500);
  RunBoth(1'000, 0, 1'000);
  RunBoth(20'000, 0, 21'000);
  Settle();
  EXPECT_THAT(TheIncident().summary(), HasSubstr("between collectives #985 and #20984"));
  EXPECT_THAT(TheIncident().culprit_ranks(), ElementsAre(0));
}

TEST_F(TwoHostsTest, ReportsOfAHealthyJobStaySmall) {
  Start();
  RunBoth(25'000, 777);
  Settle();
  EXPECT_THAT(b.incidents, IsEmpty());
  EXPECT_LT(b.largest_report, 1'500);
  EXPECT_FALSE(b.must_stay);
}

// What may differ between ranks with no mismatch.
class LegalDifferencesTest : public TwoHostsTest {
 protected:
  LegalDifferencesTest() {
    Start();
    is_lost = [](int rank, int64_t number) { return (number + (rank * 1'500)) % 4'000 > 3'500; };
    alter = [](int rank, HangdogEvent& call) {
      CallSignature& signature = call.signature;
      if (call.number % 5 == 0) {
        signature = {.operation = operation::kBarrier, .elements = rank};
      } else if (call.number % 5 == 1) {
        signature.origin = origin::kDdpBackward;
        // An old torch, which shows DDP's calls only by its counter.
        if (rank == 1) call.flags = HANGDOG_FLAG_INFERRED;
        if (rank == 1)
          signature = {.operation = operation::kAllReduce, .origin = origin::kDdpBackward};
      } else if (rank == 0) {
        // A native rank, which gives only some details.
        signature.dtype = 0;
      }
    };
  }
};

TEST_F(LegalDifferencesTest, AreNoIncident) {
  RunBoth(1'900, 300, 30'000);
  Settle();
  EXPECT_THAT(b.incidents, IsEmpty());
  EXPECT_FALSE(b.must_stay);
}

TEST_F(LegalDifferencesTest, AreNoIncidentWhereTheHistoryIsGone) {
  alter = [earlier = alter](int rank, HangdogEvent& call) {
    call.signature.elements = call.number;
    earlier(rank, call);
  };
  RunBoth(30'000, 0, 30'000);
  Settle();
  EXPECT_THAT(b.incidents, IsEmpty());
}

TEST_F(LegalDifferencesTest, AreNoIncidentIfTheBlocksOfAHistoryOverlap) {
  int histories = 0;
  alter_report = [&](v1::Group& group) {
    if (group.history().blocks().empty()) return;
    ++histories;
    v1::CallHistory::Block block = group.history().blocks(0);
    for (v1::Call& call : *block.mutable_distinct()) call.set_operation(v1::OPERATION_BROADCAST);
    *group.mutable_history()->add_blocks() = block;
  };
  RunBoth(1'000, 0, 2'000);
  Settle();
  EXPECT_GT(histories, 0);
  EXPECT_THAT(b.incidents, IsEmpty());
}

TEST_F(LegalDifferencesTest, HideNoMismatchBesideThem) {
  Plant(1, 12'003);
  RunBoth(1'900, 300, 30'000);
  Settle();
  ExpectNamed(12'003);
}

TEST_F(TwoHostsTest, ACallWhoseRetractionWasLostIsNoMismatch) {
  Start();
  RunBoth(100, 0, 100);
  b.ranks[0].Call(101, /*elements=*/999);
  is_lost = [](int rank, int64_t number) { return rank == 1 && number == 101; };
  RunBoth(5, 0, 200);
  Settle();
  EXPECT_THAT(b.incidents, IsEmpty());
}

}  // namespace
}  // namespace hangdog
