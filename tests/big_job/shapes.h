#ifndef HANGDOG_TESTS_BIG_JOB_SHAPES_H_
#define HANGDOG_TESTS_BIG_JOB_SHAPES_H_

// The ways in which a BigJob can stand, and the verdict that each should get.
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "hangdog/v1/job.pb.h"

namespace hangdog::sim {

inline constexpr int kRanksPerHost = 8;
inline constexpr int kLastCall = 212;
inline constexpr double kHungSeconds = 14;

// A rank's place in its job.
struct Position {
  int rank = 0;
  int ranks = 0;

  // The one that differs, in the shapes that have one.
  bool is_odd() const { return rank == ranks * 2 / 3; }
  bool is_on_last_host() const { return rank / kRanksPerHost == (ranks - 1) / kRanksPerHost; }
};

struct Shape {
  std::string_view name;
  // Changes a rank that has finished every call before kLastCall.
  void (*form)(Position, v1::Process&);
  // Empty if there should be no incident.
  std::string_view kind;
  bool (*is_culprit)(Position);

  std::vector<int> Culprits(int ranks) const;
};

std::span<const Shape> Shapes();
// Throws std::invalid_argument if there is none of that name.
const Shape& ShapeNamed(std::string_view name);

// A line of the made-up script, or of another file.
v1::Frame At(int line, const char* function, const char* file = "/work/bert/train.py");
// One of the two all_reduce calls of a step.
v1::Call Reduction(int number, v1::CallState state);

}  // namespace hangdog::sim

#endif  // HANGDOG_TESTS_BIG_JOB_SHAPES_H_
