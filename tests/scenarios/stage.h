// Plays a simulated job's agents against the real coordinator.
#ifndef HANGDOG_TESTS_SCENARIOS_STAGE_H_
#define HANGDOG_TESTS_SCENARIOS_STAGE_H_

#include <limits>
#include <string>

#include "server/diagnosis/diagnose.h"
#include "tests/scenarios/simulator.h"

namespace hangdog::sim {

inline constexpr double kNever = std::numeric_limits<double>::infinity();

// Times are in seconds from the start.
struct Production {
  Program program;
  diagnosis::Options options;
  int hosts = 1;
  bool partly_measured = false;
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
std::string Play(const Production& production);

}  // namespace hangdog::sim

#endif  // HANGDOG_TESTS_SCENARIOS_STAGE_H_
