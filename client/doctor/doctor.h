// Gathers the facts about this machine, and has them judged.
#ifndef HANGDOG_CLIENT_DOCTOR_DOCTOR_H_
#define HANGDOG_CLIENT_DOCTOR_DOCTOR_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "client/doctor/checks.h"
#include "client/gpu/inventory.h"

namespace hangdog::doctor {

struct DoctorOptions {
  std::optional<int> ranks;
  int workers = 0;
  std::optional<int> gpus_per_rank;
  std::optional<std::string> python;
  absl::Duration gpu_timeout = gpu::kDriverTimeout;
};

struct Checklist {
  Plan plan;
  std::vector<Check> checks;
};

// Takes as long as an import of torch. If the GPU check fails, whatever may be slow is skipped.
Checklist RunChecks(const DoctorOptions& options);

}  // namespace hangdog::doctor

#endif  // HANGDOG_CLIENT_DOCTOR_DOCTOR_H_
