// What agents and relays send, through a whole coordinator less gRPC.

#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "server/jobs/call_router.h"
#include "server/status/metrics.h"
#include "server/status/status_text.h"
#include "server/storage/schema.h"
#include "tests/fuzz/script.h"
#include "tests/fuzz/target.h"

namespace hangdog::fuzz {
namespace {

// With its state in memory, and a clock that only the script moves.
struct TestCoordinator {
  absl::Time now = absl::FromUnixSeconds(1800000000);
  jobs::JobRegistry registry{
      *storage::OpenState({}),
      {.monotonic_clock = [this] { return now; },
       .wall_clock = [this] { return now; },
       .on_error = [](const absl::Status& status) { Require(false, status.ToString()); }}};

  void Pass(absl::Duration time) {
    now += time;
    registry.Tick();
  }
};

// It answers as a real one does, so that findings get confirmed.
struct Agent {
  v1::WatchRequest report;
  v1::WatchResponse answer;
  int64_t sequence = 0;
  bool connected = false;

  void Exchange(jobs::Job& job) {
    v1::WatchRequest request = report;
    request.set_sequence(++sequence);
    if (request.snapshot() == 0) request.set_snapshot(answer.snapshot());
    for (const v1::StackRequest& asked : answer.stack_requests()) {
      v1::StackReply& reply = *request.add_stacks();
      if (!report.stacks().empty()) reply = report.stacks(0);
      reply.set_request_id(asked.id());
    }
    job.Report(membership::Report(request), !connected,
               [this](absl::StatusOr<v1::WatchResponse> reply) {
                 connected = reply.ok();
                 answer = std::move(reply).value_or(v1::WatchResponse());
                 RequireSendable(answer);
               });
  }
};

void Show(jobs::JobRegistry& registry) {
  const absl::StatusOr<v1::JobView> job = registry.GetJob("");
  Require(job.ok(), "the job can be seen");
  RequireSendable(*job);
  RequireSafeToPrint(status::StatusText(*job, false));
  RequireSafeToPrint(status::MetricsText(*registry.ListJobs(), {*job}));
}

class CheckedResponder final : public rendezvous::Responder {
 public:
  void Send(std::span<v1::CallResponse> answers) override { std::ranges::for_each(answers, Check); }

 private:
  static void Check(const v1::CallResponse& answer) {
    RequireSendable(answer);
    Require(answer.fault() != v1::FAULT_FAILED, "no call fails: " + answer.message());
    if (!answer.has_assignment()) return;
    Require(
        answer.assignment().rank() >= 0 && answer.assignment().rank() < answer.assignment().size(),
        "a rank is within its attempt");
  }
};

}  // namespace

void RunReports(std::string_view input) {
  // They outlive the job, which may owe them an answer.
  std::map<std::string, Agent> agents;
  TestCoordinator test;
  const std::shared_ptr<jobs::Job> job = *test.registry.Open(jobs::kDefaultJob);
  for (const Step& step : ReadScript(input)) {
    if (v1::WatchRequest report; step.verb == "report" && step.Read(report)) {
      Agent& agent = agents[report.host()];
      agent.report = std::move(report);
      agent.Exchange(*job);
    } else if (step.verb == "pass") {
      test.Pass(step.Time());
    } else if (step.verb == "repeat") {
      test.Pass(step.Time());
      for (auto& [host, agent] : agents) agent.Exchange(*job);
    }
  }
  Show(test.registry);
  for (int number = 1;; ++number) {
    const absl::StatusOr<v1::Incident> incident = test.registry.GetIncident("", number);
    if (!incident.ok()) break;
    ShowIncident(*incident);
  }
}

void RunCalls(std::string_view input) {
  TestCoordinator test;
  std::map<int64_t, jobs::CallRouter> streams;
  int64_t line = 0;
  for (const Step& step : ReadScript(input)) {
    if (v1::CallRequest call; step.verb == "call" && step.Read(call)) {
      streams.try_emplace(line, test.registry, std::make_shared<CheckedResponder>())
          .first->second.Call(call);
    } else if (step.verb == "line") {
      line = step.Numbers(1)[0];
    } else if (step.verb == "hang_up") {
      streams.erase(step.Numbers(1)[0]);
    } else if (step.verb == "pass") {
      test.Pass(step.Time());
    }
  }
}

}  // namespace hangdog::fuzz
