// Runs a simulated job under real agents and the real coordinator.
#ifndef HANGDOG_TESTS_SCENARIOS_RUNNER_H_
#define HANGDOG_TESTS_SCENARIOS_RUNNER_H_

#include <limits>
#include <string>

#include "tests/scenarios/cluster.h"

namespace hangdog::sim {

inline constexpr double kNever = std::numeric_limits<double>::infinity();

// Times are in seconds from the start.
struct Scenario {
  Program program;
  Cluster::Options cluster;
  double network_cut_at = kNever;
  // Meanwhile the last host cannot reach the coordinator.
  double silent_from = kNever;
  double silent_until = kNever;
  double restart_at = kNever;
  // The user's signals, which the ranks' own steps must act on.
  double signal_at = kNever;
  double second_signal_at = kNever;
};

// What the coordinator says and does.
std::string RunScenario(const Scenario& scenario);

}  // namespace hangdog::sim

#endif  // HANGDOG_TESTS_SCENARIOS_RUNNER_H_
