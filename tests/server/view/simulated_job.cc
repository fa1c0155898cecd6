// simulated_job SHAPE RANKS [--incident | --coordinator HOST:PORT JOB SECONDS]
//
// Prints the view of a BigJob, or its incident, as JSON. Or plays its agents to a coordinator that
// needs no token, for some seconds.
#include <exception>
#include <iostream>
#include <memory>
#include <string>
#include <vector>

#include "absl/time/clock.h"
#include "grpcpp/create_channel.h"
#include "hangdog/v1/coordinator.grpc.pb.h"
#include "server/report/json.h"
#include "tests/server/view/big_job.h"

namespace hangdog::sim {
namespace {

struct Agent {
  v1::WatchRequest report;
  grpc::ClientContext context;
  std::unique_ptr<grpc::ClientReaderWriter<v1::WatchRequest, v1::WatchResponse>> stream;
};

bool Exchange(const BigJob& job, Agent& agent) {
  v1::WatchResponse response;
  agent.report.set_sequence(agent.report.sequence() + 1);
  if (!agent.stream->Write(agent.report) || !agent.stream->Read(&response)) return false;
  agent.report.set_look(response.look());
  agent.report.clear_stacks();
  for (const v1::StackRequest& request : response.stack_requests()) {
    *agent.report.add_stacks() = job.Stacks(agent.report, request);
  }
  return true;
}

int Play(const BigJob& job, bool lose_host, const std::string& address, const std::string& name,
         absl::Duration duration) {
  const auto stub = v1::CoordinatorService::NewStub(
      grpc::CreateChannel(address, grpc::InsecureChannelCredentials()));
  std::vector<Agent> agents(job.reports().size());
  for (size_t i = 0; i < agents.size(); ++i) {
    agents[i].report = job.reports()[i];
    agents[i].report.set_job(name);
    v1::WatchOptions& options = *agents[i].report.mutable_options();
    options.set_stall_after_seconds(10);
    options.set_busy_after_seconds(30);
    options.set_abort_after_seconds(1e9);
    options.set_observe_only(true);
    agents[i].stream = stub->Watch(&agents[i].context);
  }
  for (const absl::Time end = absl::Now() + duration; absl::Now() < end;) {
    for (Agent& agent : agents) {
      if (lose_host && &agent == &agents.back() && agent.report.sequence() > 0) continue;
      if (Exchange(job, agent)) continue;
      std::cerr << agent.stream->Finish().error_message() << "\n";
      return 1;
    }
    absl::SleepFor(absl::Milliseconds(500));
  }
  return 0;
}

int Main(const std::vector<std::string>& words) {
  const BigJob job(words.at(0), std::stoi(words.at(1)));
  if (words.size() == 2) {
    std::cout << report::ToCompactJson(job.View()) << "\n";
  } else if (words[2] == "--incident") {
    std::cout << report::ToJson(job.Incident());
  } else {
    return Play(job, words[0] == "lost", words.at(3), words.at(4),
                absl::Seconds(std::stod(words.at(5))));
  }
  return 0;
}

}  // namespace
}  // namespace hangdog::sim

int main(int argc, char** argv) {
  try {
    return hangdog::sim::Main({argv + 1, argv + argc});
  } catch (const std::exception&) {
    std::cerr << "usage: simulated_job healthy|mismatch|deadlock|stuck|lost RANKS "
                 "[--incident | --coordinator HOST:PORT JOB SECONDS]\n";
    return 2;
  }
}
