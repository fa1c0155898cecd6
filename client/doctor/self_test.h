// Has hangdog watch a job with a planted hang, and judges how it did.
#ifndef HANGDOG_CLIENT_DOCTOR_SELF_TEST_H_
#define HANGDOG_CLIENT_DOCTOR_SELF_TEST_H_

#include <optional>
#include <string>
#include <vector>

#include "client/doctor/checks.h"
#include "client/platform/subprocess.h"
#include "hangdog/v1/incident.pb.h"

namespace hangdog::doctor {

// What came of the job of self_test.py.
struct SelfTestFacts {
  // Of `hangdog run`.
  platform::ProgramResult result;
  // hangdog did not get into the job's Python.
  bool unwatched = false;
  // The ranks got as far as the planted hang.
  bool hanging = false;
  // Nobody ended the ranks, so their launcher did.
  bool gave_up = false;
  // The last that was saved.
  std::optional<v1::Incident> incident;
};

// Pure. The list ends at a failure that leaves nothing more to judge.
std::vector<Check> JudgeSelfTest(const SelfTestFacts& facts);

// Runs the job in `python`, or else in the one on PATH. Takes as long as three imports of torch.
std::vector<Check> RunSelfTest(const std::optional<std::string>& python);

}  // namespace hangdog::doctor

#endif  // HANGDOG_CLIENT_DOCTOR_SELF_TEST_H_
