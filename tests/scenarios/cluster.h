// A simulated job on its hosts, each with the real agent.
#ifndef HANGDOG_TESTS_SCENARIOS_CLUSTER_H_
#define HANGDOG_TESTS_SCENARIOS_CLUSTER_H_

#include <deque>
#include <functional>
#include <vector>

#include "tests/client/agent/fakes.h"
#include "tests/scenarios/simulator.h"

namespace hangdog::sim {

class Cluster {
 public:
  using Answer = agent::CoordinatorLink::Answer;

  struct Options {
    int hosts = 1;
    v1::WatchOptions watch;
    bool partly_measured = false;
  };

  // `exchange` stands for the network and the coordinator. `program` must outlive the cluster.
  Cluster(const Program& program, const Options& options,
          const std::function<Answer(int host, const v1::WatchRequest&)>& exchange);

  Simulator& job() { return job_; }
  // One step of each agent that still runs.
  void StepAgents();
  bool HaveAgentsExited() const;
  // Lets the agents' signals take effect. Returns the processes that they have killed.
  std::vector<int> DeliverKills();
  // The user signals the job on every host.
  void Interrupt();

 private:
  struct Host {
    Host(const agent::AgentOptions& options, agent::FakeSystem& system,
         agent::CoordinatorLink::Exchange exchange)
        : link(std::move(exchange)), agent(options, system, link, announcer) {}

    agent::FakeLink link;
    agent::FakeAnnouncer announcer;
    agent::Agent agent;
    bool command_exited = false;
    bool agent_exited = false;
  };

  std::vector<agent::FakeSystem> systems_;
  Simulator job_;
  std::deque<Host> hosts_;
};

}  // namespace hangdog::sim

#endif  // HANGDOG_TESTS_SCENARIOS_CLUSTER_H_
